"""The `singe` command."""

from singe.cli._main import main

__all__ = ["main"]
