"""Runs the `singe` command as `python -m singe.cli`."""

from singe.cli import main

raise SystemExit(main())
