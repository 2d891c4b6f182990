"""Run an incident drill in place, and write the after-action page.

It lists what code can reach, times your alert, tries your kill command, and compares with the last drill.
"""

import argparse
import importlib
from pathlib import Path

from sandgrade.cli.common import add_out, shown_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="TARGET", help="as for `run` (default: sandgrade.toml)")
    parser.add_argument("--dry-run", action="store_true", help="only print what would be planted, run and contacted")
    parser.add_argument("--last", type=Path, metavar="FILE", help="the drill.json to compare with (default: in --out)")
    add_out(parser)


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.drill.plan import plan
    from sandgrade.host.drill.running import PAGE, check_before_drill, run_drill, write_drill
    from sandgrade.host.job import Job
    from sandgrade.host.keys import Keys
    from sandgrade.host.remote_job import prepared
    from sandgrade.host.targets import resolve_target

    job = Job(target=resolve_target(arguments.target, find=False), live=True)
    last = check_before_drill(job, arguments.out, arguments.last)
    display = importlib.import_module("sandgrade.reports.drill_terminal")
    if arguments.dry_run:
        display.show_plan(job.target.name, Keys.of(prepared(job)).hidden(plan(job, arguments.out)))
        return 0
    with shown_progress() as progress:
        drill = run_drill(job, progress, last)
    write_drill(drill, arguments.out)
    display.show(drill, arguments.out / PAGE)
    return drill.status
