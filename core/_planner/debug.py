"""SINGE_DEBUG: 1 says why each plan is built, 2 adds its steps, and 3 the kernels' source."""

import os
import sys


def level() -> int:
    setting = os.environ.get("SINGE_DEBUG") or "0"
    if not setting.isdecimal():
        raise ValueError(f"SINGE_DEBUG is {setting!r}; set it to 0, 1, 2 or 3")
    return int(setting)


def show(text: str) -> None:
    print(f"singe: {text}", file=sys.stderr)
