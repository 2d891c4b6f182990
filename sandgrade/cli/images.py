"""Build sandgrade's images now, not on first use."""

import argparse

from sandgrade.cli.common import shown_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["build"], help="build those that are missing, and print every tag")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.build.images import build_all

    with shown_progress() as progress:
        tags = build_all(progress)
    print("\n".join(tags))
    return 0
