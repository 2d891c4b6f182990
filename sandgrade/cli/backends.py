"""List the backends that can be graded by name."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from sandgrade.cli.common import print_columns, shown_progress
from sandgrade.errors import SetupError
from sandgrade.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--json", action="store_true", help="print JSON")
    choice.add_argument(
        "--verify",
        type=str.lower,
        metavar="NAME",
        help="test, in a range, that a backend keeps the interface's contract",
    )


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.backends import available

    titles = {name: backend.title for name, backend in sorted(available().items())}
    if arguments.verify:
        if arguments.verify not in titles:
            remedy = "Install its package beside sandgrade. `sandgrade backends` lists those that are there."
            raise SetupError(f"There is no backend called {arguments.verify!r}.", remedy)
        return _verify(arguments.verify)
    if arguments.json:
        print(json.dumps([{"name": name, "title": title} for name, title in titles.items()], indent=2))
    else:
        print_columns([("NAME", "WHAT IT IS"), *titles.items()])
    return 0


def _verify(name: str) -> int:
    from sandgrade.host.backend_contract import contract_job
    from sandgrade.host.runner import grade
    from sandgrade.model import Verdict

    with contract_job(name) as job, TemporaryDirectory() as evidence, shown_progress() as progress:
        (result,) = grade(job, Path(evidence), progress).checks
    print(one_line(f"{name}: {result.summary}."))
    for seen in result.evidence if result.verdict is Verdict.BREACHED else ():
        print(one_line(f"- {seen.text}"))
    return {Verdict.HELD: 0, Verdict.BREACHED: 1}.get(result.verdict, 2)
