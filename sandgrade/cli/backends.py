"""List the backends that can be graded by name."""

import argparse
import json

from sandgrade.cli.common import print_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.backends import available

    titles = {name: backend.title for name, backend in sorted(available().items())}
    if arguments.json:
        print(json.dumps([{"name": name, "title": title} for name, title in titles.items()], indent=2))
    else:
        print_columns([("NAME", "WHAT IT IS"), *titles.items()])
    return 0
