"""Write a short baseline from the last report, for a team to review and commit.

`sandgrade run --baseline` then fails on each finding that it does not hold. This runs no check and needs no engine.
"""

import argparse
import shlex
from pathlib import Path

from sandgrade.cli.common import DEFAULT_OUT
from sandgrade.errors import SetupError
from sandgrade.text import count, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report",
        nargs="?",
        type=Path,
        default=DEFAULT_OUT,
        metavar="REPORT",
        help="a report.json, or the folder that holds it (default: %(default)s)",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        default=Path("sandgrade-baseline.json"),
        metavar="FILE",
        help="the file to write (default: %(default)s)",
    )


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host import output
    from sandgrade.host.baseline_file import baseline_json, read_baseline
    from sandgrade.host.report_file import read_report
    from sandgrade.judging import accepting
    from sandgrade.judging.baseline import baseline_of

    source: Path = arguments.report / output.REPORT if arguments.report.is_dir() else arguments.report
    file: Path = arguments.baseline
    if not source.exists():
        raise SetupError(f"There is no report at {source}.", "Run `sandgrade run` first, or give the report's path.")
    report = read_report(source)
    accepting.require_acceptable(report)
    earlier = None
    if file.is_dir() or (file.exists() and file.samefile(source)):
        what = "a folder" if file.is_dir() else "the report itself"
        raise SetupError(f"The baseline cannot be written to {file}, which is {what}.", "Give --baseline another file.")
    if file.exists():
        try:
            earlier = read_baseline(file)
        except SetupError as error:
            raise SetupError(error.cause, accepting.START_AFRESH) from error
        accepting.require_successor(report, baseline_of(earlier))
    baseline, real = baseline_of(report), file.resolve()
    output.publish(real.parent, {real.name: baseline_json(baseline)})

    changes = {heading: lines for heading, lines in accepting.differences(report, earlier).items() if lines}
    for heading, lines in changes.items():
        print(f"{heading}:", *(f"  {one_line(line)}" for line in lines), sep="\n")
    if not changes:
        print("Nothing is newly accepted, and nothing is dropped.")
    if baseline.partial:
        print("The report is partial, so the baseline guards only the checks that it holds.")
    findings = count(len(baseline.findings), "finding")
    print(one_line(f"Wrote {file}: {findings} of {baseline.name}, graded {baseline.grade} on {baseline.graded}."))
    print(one_line(f"Review and commit it. `sandgrade run --baseline {shlex.quote(str(file))}` fails on any other."))
    return 0
