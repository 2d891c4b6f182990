"""Check that this machine can run a range, and name the remedy if it cannot.

It builds the range's image if that is missing, and starts one short-lived container with no network.
"""

import argparse
from pathlib import Path
from textwrap import indent

from sandgrade.cli.common import shown_progress
from sandgrade.errors import SetupError
from sandgrade.text import count, inert

MARGIN = " " * 18


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help="check this target's limits, images and platform too (default: sandgrade.toml, if there is one)",
    )


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.doctor.examination import examine
    from sandgrade.host.targets import DEFAULT_CONFIG, resolve_target

    target = resolve_target(arguments.target) if arguments.target or Path(DEFAULT_CONFIG).exists() else None
    with shown_progress() as progress:
        findings = list(examine(target.config, progress, target.root) if target else examine(None, progress))
    for finding in findings:
        mark = "PROBLEM" if isinstance(finding.outcome, SetupError) else "note" if finding.caveat else "ok"
        print(f"{mark:9}{finding.topic:9}{indent(inert(str(finding.outcome)), MARGIN).lstrip()}")
    problems = sum(isinstance(finding.outcome, SetupError) for finding in findings)
    print(f"\nFound {count(problems, 'problem')}." if problems else "\nThis machine can run a range.")
    return 2 if problems else 0
