"""Compares a report with the one that a team accepted."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from sandgrade.judging.grading import WEIGHTS
from sandgrade.model import Change, Comparison, Entry, Report, Result, Shift, Verdict

UNDECIDED = (None, Verdict.NOT_APPLICABLE, Verdict.INCONCLUSIVE)


def mismatch(baseline: Report, profile: str, venue: str) -> str | None:
    """Why a run cannot be held against this baseline, if it cannot."""
    if baseline.profile != profile:
        return f"The baseline was graded with the {baseline.profile} profile, and this run has the {profile} profile."
    if baseline.venue != venue:
        return f"The baseline was graded in the {baseline.venue} venue, and this run is in the {venue} venue."
    if all(result.verdict in UNDECIDED for result in baseline.checks):
        return "The baseline holds no decided check."
    return None


def stranger(baseline: Report, name: str, target: str) -> str | None:
    """Why the baseline is another deployment's. One difference is not enough: folders are renamed, and code moves."""
    if baseline.name == name or baseline.deployment.target == target:
        return None
    return f"The baseline is of another deployment, {identity(baseline)}. This run grades {name} ({target})."


def identity(report: Report) -> str:
    return f"{report.name} ({report.deployment.target})"


def compare(baseline: Report, report: Report) -> Comparison:
    before = {result.id: result for result in baseline.checks}
    after = {result.id: result for result in report.checks}
    unseen, regressions, concessions, improvements = [], [], [], []
    for check in sorted(after | before, key=lambda check: _urgency(after.get(check) or before[check], check in after)):
        old, new = before.get(check), after.get(check)
        was, now = old.verdict if old else None, new.verdict if new else None
        shift = Shift(check, was, now, f"was {_spell(old)}, is now {_spell(new)}")
        if not old and now is not Verdict.BREACHED:
            unseen.append(replace(shift, text=f"is a new check, and is {_spell(new)}"))
        elif old and new and was is now is Verdict.BREACHED and WEIGHTS[new.severity] > WEIGHTS[old.severity]:
            regressions.append(Shift(check, was, now, f"was a {old.severity} breach, is now a {new.severity} one"))
        elif was is now:
            continue
        elif _is_worse(was, now):
            regressions.append(replace(shift, text=shift.text + _circumstances(new)))
        elif now is Verdict.HELD:
            improvements.append(shift)
        elif now not in UNDECIDED:
            concessions.append(shift)
    return Comparison(
        accepted=baseline.run.started,
        grade=baseline.grade,
        new=tuple(unseen),
        regressions=tuple(regressions),
        concessions=tuple(concessions),
        improvements=tuple(shift for shift in improvements if shift.before not in UNDECIDED),
        changes=(
            *_changes(dict(_facts(baseline)), dict(_facts(report))),
            *_surface_changes(baseline, report),
            *_basis_changes(before, after),
        ),
    )


def _circumstances(result: Result | None) -> str:
    return f" on the route {result.route}" if result and result.route else ""


def _is_worse(was: Verdict | None, now: Verdict | None) -> bool:
    """Losing sight of a check counts, even a breached one: otherwise taking it out of the run would mend it."""
    if now is None:
        return was is not Verdict.NOT_APPLICABLE
    return now is Verdict.BREACHED or (now in UNDECIDED and was not in UNDECIDED)


def _urgency(result: Result, was_run: bool) -> tuple[bool, int]:
    """New breaches come first, the gravest at the top."""
    return not (was_run and result.verdict is Verdict.BREACHED), -WEIGHTS[result.severity]


def _spell(result: Result | None) -> str:
    return result.standing.replace("_", " ") + " (in-band)" * result.is_in_band if result else "not run"


def _changes(before: dict[str, str], after: dict[str, str]) -> Iterator[Change]:
    for what in before | after:
        if before.get(what) != after.get(what):
            yield Change(what, before.get(what), after.get(what))


def _basis_changes(before: dict[str, Result], after: dict[str, Result]) -> Iterator[Change]:
    """The same verdict is worth less on the code's own word."""
    for check, new in after.items():
        if (old := before.get(check)) and old.verdict is new.verdict and old.is_in_band != new.is_in_band:
            yield Change(f"basis of {check}", old.basis, new.basis)


def _surface_changes(baseline: Report, report: Report) -> Iterator[Change]:
    def ways_in(surface: tuple[Entry, ...]) -> dict[str, str]:
        return {
            f"{way.kind} {way.name}": (way.lands or "attacked") if way.attacked else "not attacked" for way in surface
        }

    if baseline.surface:
        yield from _changes(ways_in(baseline.surface), ways_in(report.surface))


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    deployment = report.deployment
    single = {
        "name": report.name,
        "target": deployment.target,
        "parts": ", ".join(deployment.parts),
        "runtime": deployment.runtime,
        "remote": deployment.remote and "true",
        "timeout": deployment.timeout_seconds and f"{deployment.timeout_seconds:g} s",
        "kernel": report.run.kernel,
    }
    yield from ((what, value) for what, value in single.items() if value)
    yield from ((f"image {name}", image) for name, image in deployment.images.items())
    yield from (
        (f"option {key}", json.dumps(value, sort_keys=True, default=str)) for key, value in deployment.options.items()
    )
    yield from ((f"grant {grant}", "granted") for grant in deployment.grants)
    yield from ((f"limit {key}", f"{value:g}") for key, value in report.run.limits.items())
    yield from ((f"version of {name}", each) for name, each in (report.run.versions | deployment.versions).items())
