"""One `sandgrade fix` from start to end: grade, propose, grade the patched copy, and write the results."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import resources
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from sandgrade.catalogue import catalogue, select
from sandgrade.errors import SetupError
from sandgrade.host import output
from sandgrade.host.fix.changes import Change, Image, Obstacle, Recipe, Situation
from sandgrade.host.fix.patch import Patch, make_patch
from sandgrade.host.fix.patched_copy import in_the_project, patched_copy
from sandgrade.host.fix.proving import Withheld, prove
from sandgrade.host.fix.reach import looking
from sandgrade.host.fix.reach.check import Reach
from sandgrade.host.fix.reach.losses import Comparison
from sandgrade.host.fix.recipes import RECIPES, recognises
from sandgrade.host.fix.source import Source
from sandgrade.host.gated_run import judge_now, policy_for
from sandgrade.host.job import Job, Progress, Quiet, Target
from sandgrade.host.starter.early import require_importable
from sandgrade.model import Report, Verdict
from sandgrade.system.janitor import temporary_folder

PATCH = "fix.patch"
PATCHED = "This is the grade of a copy of the project, with fix.patch applied."


@dataclass(frozen=True)
class Outcome:
    base: Path
    """The folder that the patch's paths start from."""
    obstacles: tuple[Obstacle, ...]
    before: Report | None = None
    """None if the source showed that there is nothing to try."""
    after: Report | None = None
    patch: Patch | None = None
    withheld: tuple[Withheld, ...] = ()
    losses: tuple[str, ...] = ()
    set_aside: Path | None = None
    """Where the patch of an earlier run is now."""

    @property
    def status(self) -> int:
        return int(not self.patch and bool(self.obstacles or any(each.harm for each in self.withheld)))


def fix(job: Job, out: Path, progress: Progress, *, write: bool = False, image: str | None = None) -> Outcome:
    target = job.target
    root = _project_of(target, write)
    base = Path.cwd() if root.is_relative_to(Path.cwd()) else root
    output.require_writable(out)
    source = Source(target)
    if not recognises(source):
        raise SetupError(
            f"No executor or tool that `fix` knows is built in {target.name}, or in the files that it imports.",
            "docs/fixing.md lists those. `sandgrade run` gives advice on any deployment.",
        )
    # With every check taken as breached, the source alone shows whether a range could lead anywhere.
    checks = catalogue() if target.config.checks else select(catalogue(), job.only)
    at_worst = Situation(source, target.config, frozenset(each.id for each in checks), lambda name: Image("any"))
    possible, obstacles = propose(at_worst)
    if possible:
        # A file that cannot be changed is refused now, not after a run.
        make_patch(target, source, [change for changes in possible.values() for change in changes])
    # A stock executor that must stay is a finding for sure. Whether any other obstacle matters, only a run can tell.
    if possible or (obstacles and not any(recipe.replaces_executor for recipe in obstacles)):
        require_importable(target)
        outcome = _tried(job, source, base, out, progress, image)
    else:
        outcome = Outcome(base, _all_of(obstacles))
    if outcome.patch and write:
        outcome.patch.write()
    return outcome


def propose(situation: Situation) -> tuple[dict[Recipe, list[Change]], dict[Recipe, list[Obstacle]]]:
    changes: defaultdict[Recipe, list[Change]] = defaultdict(list)
    obstacles: defaultdict[Recipe, list[Obstacle]] = defaultdict(list)
    for recipe in RECIPES:
        for each in recipe.propose(situation) if recipe.concerns(situation.breached) else ():
            if isinstance(each, Change):
                changes[recipe].append(each)
            else:
                obstacles[recipe].append(each)
    return changes, obstacles


def _all_of(obstacles: dict[Recipe, list[Obstacle]]) -> tuple[Obstacle, ...]:
    return tuple(each for found in obstacles.values() for each in found)


def _tried(job: Job, source: Source, base: Path, out: Path, progress: Progress, image: str | None) -> Outcome:
    # Slow to import, and bad input should be refused at once.
    from sandgrade.host.build.images import Images
    from sandgrade.host.doctor import diagnoses
    from sandgrade.host.fix.images import Pins
    from sandgrade.host.range import host_engine
    from sandgrade.host.runner import Grader

    target, policy, numbers = job.target, policy_for(job, out), count()
    evidence: dict[str, Path] = {}
    with (
        diagnoses.explained(),
        closing(host_engine.connect()) as client,
        closing(Grader()) as grader,
        temporary_folder("sandgrade-evidence-") as folder,
    ):

        def graded(job: Job) -> Report:
            (place := folder / str(next(numbers))).mkdir()
            report = judge_now(grader.grade(job, place, progress), policy)
            evidence[report.run.tag] = place
            return report

        def grade_copy(changes: Sequence[Change], only: tuple[str, ...]) -> Report:
            progress.step("Grading a patched copy")
            with patched_copy(target, make_patch(target, source, changes)) as copy:
                report = graded(replace(job, target=copy, only=only or job.only))
                return in_the_project(replace(report, notes=(PATCHED, *report.notes)), copy, target)

        def look(changes: Sequence[Change], stand_ins: Mapping[str, int]) -> list[Reach]:
            progress.step(f"Looking at the files and variables that code has {'with the patch' if changes else 'now'}")
            patch = make_patch(target, source, changes)
            return looking.look(job, source, patch, stand_ins, partial(grader.grade, progress=Quiet()))

        pins = Pins(Images(client, progress), image)
        progress.step("Grading the deployment as it is")
        before = graded(job)
        breached = frozenset(result.id for result in before.checks if result.verdict is Verdict.BREACHED)
        proposed, obstacles = propose(Situation(source, target.config, breached, pins))
        proof = prove(proposed, before, grade_copy, Comparison(source, target.config, look).losses)
        patch = make_patch(target, source, proof.changes) if proof.after else None
        report = proof.after or before
        output.write_report(report, out, output.gathered_evidence(evidence[report.run.tag]))
        set_aside = _publish(patch.diff(base), out, folder) if patch else None
    return Outcome(base, _all_of(obstacles), before, proof.after, patch, proof.withheld, proof.losses, set_aside)


def _publish(diff: bytes, out: Path, scratch: Path) -> Path | None:
    """An earlier patch may be the only way to undo an earlier run, so it stays under the first free name."""
    (scratch / PATCH).write_bytes(diff)
    earlier = {}
    if (out / PATCH).is_file() and (out / PATCH).read_bytes() != diff:
        names = (f"fix.{number}.patch" for number in count(1))
        earlier[next(name for name in names if not os.path.lexists(out / name))] = out / PATCH
    output.publish(out, {**earlier, PATCH: scratch / PATCH})
    return next((out / name for name in earlier), None)


def _project_of(target: Target, write: bool) -> Path:
    if not target.root:
        raise SetupError(f"{target.name} is a backend, and has no source of yours.", "Name your own application.")
    if write and target.root.resolve().is_relative_to(Path(str(resources.files("sandgrade.fixtures"))).resolve()):
        raise SetupError(f"{target.name} is part of sandgrade, which is never changed.", "Leave --write out.")
    if target.config.service.image:
        raise SetupError(
            f"The code that is graded is inside the image {target.config.service.image}, where no patch reaches it.",
            "Run `fix` with a config that has `[service] requirements` in the place of `image`, then build it again.",
        )
    return target.root
