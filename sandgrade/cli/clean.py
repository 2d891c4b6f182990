"""Remove what a killed run left behind. Only what carries sandgrade's label is touched."""

import argparse

from sandgrade.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", action="store_true", help="remove sandgrade's images too")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.venues.cleaning import clean

    removed = clean(images=arguments.images)
    print("\n".join(f"Removed {one_line(thing)}" for thing in removed) or "There was nothing to remove.")
    return 0
