"""What to say when an optional dependency is missing."""


def needs(extra: str) -> str:
    """The end of a message. It names a path, since singe is on no package index."""
    return f"needs singe[{extra}]: in singe's folder, run `pip install '.[{extra}]'`"
