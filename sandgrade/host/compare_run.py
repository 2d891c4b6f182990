"""Fills the columns of a comparison, one after another, and writes it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sandgrade.catalogue import catalogue, select
from sandgrade.errors import SetupError
from sandgrade.host import output
from sandgrade.host.compare_inputs import COMPARISON, Entrant
from sandgrade.host.gated_run import judge_now, policy_for
from sandgrade.host.job import Job, Progress
from sandgrade.host.report_file import json_text
from sandgrade.judging.comparing import Column, Matrix, SideBySide, matrix_of
from sandgrade.judging.gate import Policy
from sandgrade.model import Profile
from sandgrade.system.janitor import temporary_folder

if TYPE_CHECKING:
    from sandgrade.host.runner import Grader


def compare(
    entrants: Sequence[Entrant],
    out: Path,
    progress: Progress,
    *,
    profile: Profile | None = None,
    only: tuple[str, ...] = (),
    jobs: int | None = None,
) -> Matrix:
    output.require_writable(out)
    planned = {
        entrant.column.name: Job(target=target, profile=profile or target.config.profile, only=only, jobs=jobs)
        for entrant in entrants
        if (target := entrant.target)
    }
    if not any(job.target.config.checks for job in planned.values()):
        select(catalogue(), only)
    waiting = [(each.column, job, policy_for(job, out)) for each in entrants if (job := planned.get(each.column.name))]
    # The stored ones first, since a new report may take the place where one of them lies.
    done = [_stored(entrant, out) for entrant in entrants if not entrant.target]
    filled = {column.name: column for column in (*done, *_graded(waiting, out, progress))}
    columns = tuple(filled[entrant.column.name] for entrant in entrants)
    matrix = matrix_of(columns)
    pages = {format.name: format.load()(matrix) for format in entry_points(group="sandgrade.comparison_formats")}
    output.publish(out, pages | {COMPARISON: json_text(msgspec.to_builtins(SideBySide(1, columns)))})
    return matrix


def _stored(entrant: Entrant, out: Path) -> Column:
    column = entrant.column
    if not column.report:
        return replace(column, folder=None)
    evidence = output.cited_evidence(column.report, entrant.source) if entrant.source else {}
    output.write_report(column.report, out / str(column.folder), evidence)
    return column


def _graded(waiting: Sequence[tuple[Column, Job, Policy]], out: Path, progress: Progress) -> Iterator[Column]:
    if not waiting:
        return
    # Slow to import, and stored reports need no engine.
    from sandgrade.host.build.backend_needs import companions_among
    from sandgrade.host.runner import Grader

    companions = companions_among([job for _, job, _ in waiting], progress)
    with closing(Grader()) as grader:
        for number, (column, job, policy) in enumerate(waiting, 1):
            progress.step(f"Grading {column.name} ({number} of {len(waiting)})")
            column = _grade(grader, column, replace(job, companions=companions, timed=True), policy, out, progress)
            if column.error:
                progress.step(f"{column.name} could not be graded: {column.error}")
            yield column


def _grade(grader: "Grader", column: Column, job: Job, policy: Policy, out: Path, progress: Progress) -> Column:
    """Each report is written at once, so that an interrupted comparison loses only the column that it was on."""
    with temporary_folder("sandgrade-evidence-") as folder:
        try:
            report = judge_now(grader.grade(job, Path(folder), progress), policy)
        except SetupError as error:
            return Column(column.name, None, str(error))
        except Exception as error:
            return Column(column.name, None, f"{error!r}\n`sandgrade run {job.target.argument}` shows more.")
        output.write_report(report, out / str(column.folder), output.gathered_evidence(Path(folder)))
    return replace(column, report=report)
