"""Choose a subcommand, run it, and turn the errors that users can cause into one line."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from singe._text import printable
from singe.record import RecordError

# Each has a file `_NAME.py`, whose docstring is its help, with `add_arguments(parser)` and
# `run(args)`. `run` may return an exit status.
COMMANDS = ["info", "run", "transcribe", "inspect", "convert", "runs", "watch"]
EXPECTED_ERRORS = (RecordError, OSError, ValueError, ImportError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's, and return its exit status."""
    try:
        return _dispatch(argv)
    except KeyboardInterrupt:
        return 130


def _dispatch(argv: Sequence[str] | None) -> int:
    args, unknown = _parser().parse_known_args(argv)
    if unknown:  # the command's own usage lists its options
        args.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        status = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would flush again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except EXPECTED_ERRORS as error:
        print(f"singe {args.command}: {printable(str(error))}", file=sys.stderr)
        return 1
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="singe", description="Deep learning on NumPy and CuPy.")
    parser.add_argument("--version", action="version", version=f"singe {version('singe')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"singe.cli._{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run, refuse=command.error)
    return parser
