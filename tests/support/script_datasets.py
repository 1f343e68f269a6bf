"""What tests of script datasets need."""

import functools
import subprocess
import sys

import pytest


@functools.cache
def _can_install_old_datasets():
    command = [sys.executable, "-m", "uv", "pip", "compile", "--no-deps", "--quiet", "-"]
    return subprocess.run(command, input=b"datasets==3.6.0", capture_output=True).returncode == 0


def skip_without_package_index():
    """A script runs under an older `datasets`, which has to be installed first."""
    if not _can_install_old_datasets():
        pytest.skip("no package index")
