"""List the checks."""

import argparse
import json

from sandgrade.cli.common import print_columns

FIELDS = ("id", "layer", "severity", "profile", "title")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.catalogue import catalogue

    checks = catalogue()
    if arguments.json:
        print(json.dumps([{field: getattr(check, field) for field in FIELDS} for check in checks], indent=2))
    else:
        rows = [(check.id, check.severity, check.profile, check.title) for check in checks]
        print_columns([("ID", "SEVERITY", "PROFILE", "WHAT MUST HOLD"), *rows])
    return 0
