"""Show the versions and devices that singe finds."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> None:
    from singe._backends import describe

    print("\n".join(describe()))
