"""The line of the user's program that led to an op, for errors that come later."""

import sys
from types import CodeType, FrameType

_PLUMBING = ("singe.", "contextlib")


class LineFinder:
    """Looking at a frame is slow, so it looks first where it last found the user's code."""

    __slots__ = ("_code", "_depth")

    def __init__(self) -> None:
        self._code: CodeType | None = None
        self._depth = 0

    def find(self) -> str | None:
        """The innermost frame outside singe, in the form that a traceback has."""
        frame: FrameType | None
        try:
            frame = sys._getframe(self._depth)
        except ValueError:  # the stack is not that deep
            frame = None
        if frame is None or frame.f_code is not self._code:
            frame, depth = sys._getframe(), 0
            while frame and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
                frame, depth = frame.f_back, depth + 1
            if frame is None:
                return None
            self._code, self._depth = frame.f_code, depth
        return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}'


def user_line() -> str | None:
    return LineFinder().find()
