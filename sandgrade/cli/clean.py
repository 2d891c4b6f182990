"""Remove what a killed run left behind. Only what has sandgrade's label or a live run's marker is touched."""

import argparse

from sandgrade.errors import NoEngine, SetupError
from sandgrade.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", action="store_true", help="remove sandgrade's images and cached files too")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.range.cleaning import clean
    from sandgrade.venues.live.sweeping import sweep_abandoned

    swept = sweep_abandoned()
    removed, remarks = swept.removed, [f"Left {thing}." for thing in swept.left + swept.strangers]
    status = 2 if swept.left else 0
    try:
        removed += clean(images=arguments.images)
    except SetupError as error:
        remarks.append(f"Containers, volumes and images were not looked at. {error.cause}")
        # A host that only ever had live runs needs no engine.
        status = status if isinstance(error, NoEngine) and not arguments.images else 2
    print("\n".join(f"Removed {one_line(thing)}" for thing in removed) or "There was nothing to remove.")
    for remark in remarks:
        print(one_line(remark))
    return status
