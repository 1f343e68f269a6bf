"""What an object of an unknown class becomes when it is read."""

from typing import Any


class StandIn:
    """An inert object in place of one whose class singe doesn't know.

    Its attributes are the original's, so `checkpoint["args"].lr` and `vars(...)` work. Beside
    them, `saved_class` is the dotted name of the class, `saved_args` is what the constructor
    would have been given, and `saved_state` is any state that was not a dict of attributes.
    """

    __slots__ = ("__dict__", "_entries", "_items", "saved_args", "saved_class", "saved_state")

    def __init__(self, saved_class: str, saved_args: tuple[Any, ...] = ()) -> None:
        self.saved_class = saved_class
        self.saved_args = saved_args
        self.saved_state: Any = None
        self._entries: dict[Any, Any] = {}  # Those of a subclass of dict.
        self._items: list[Any] = []  # Those of a subclass of list.

    def __getattr__(self, name: str) -> Any:
        if name in StandIn.__slots__:  # Unset only while `copy` rebuilds one.
            raise AttributeError(name)
        raise AttributeError(
            f"{self!r} has no attribute {name!r}: it holds the saved data and none of the code. "
            "PyTorchRecorder().load gives the state dict of a saved module."
        )

    def __repr__(self) -> str:
        return f"<stand-in for {self.saved_class}>"
