"""The line of the user's program that led to an op, for errors that come later."""

import sys

_PLUMBING = ("singe.", "contextlib")


def user_line() -> str | None:
    """The innermost frame outside singe, in the form that a traceback has."""
    frame = sys._getframe(2)  # a tape's caller is ours too
    while frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}'
