"""What a team has accepted, and how a report differs from it."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sandgrade.judging import drift
from sandgrade.judging.findings import check_of, findings_of, name_of
from sandgrade.judging.grading import WEIGHTS
from sandgrade.judging.unkeyed import with_findings
from sandgrade.model import Comparison, Grade, Profile, Report, Result, Severity, Shift, Verdict
from sandgrade.text import count, some

UNDECIDED = (None, Verdict.NOT_APPLICABLE, Verdict.INCONCLUSIVE)
WITH_FINDINGS = (Verdict.BREACHED, Verdict.WAIVED)


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """It encodes to the file that `sandgrade accept` writes, so its field names are a contract."""

    baseline_format: Literal[1]
    name: str
    target: str
    profile: Profile
    venue: Literal["range", "live"]
    partial: bool
    graded: date | None
    grade: Grade | None
    breached: dict[str, Severity]
    """The severity of each accepted finding, by its key."""
    waived: dict[str, Severity]
    """The same, for those that are accepted only while a waiver lasts."""
    checks: dict[Verdict, tuple[str, ...]]
    """The other checks that applied, so that none can drop out unnoticed."""

    @property
    def findings(self) -> dict[str, Severity]:
        return self.breached | self.waived

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return (
            {check: verdict for verdict, checks in self.checks.items() for check in checks}
            | dict.fromkeys(map(check_of, self.breached), Verdict.BREACHED)
            | dict.fromkeys(map(check_of, self.waived), Verdict.WAIVED)
        )


def baseline_of(report: Report | Baseline) -> Baseline:
    if isinstance(report, Baseline):
        return report
    findings: dict[Verdict, dict[str, Severity]] = {verdict: {} for verdict in WITH_FINDINGS}
    checks: dict[Verdict, tuple[str, ...]] = {}
    for result in sorted(report.checks, key=lambda result: result.id):
        if result.verdict in findings and result.findings:
            findings[result.verdict] |= dict.fromkeys(sorted(each.key for each in result.findings), result.severity)
        elif result.verdict is not Verdict.NOT_APPLICABLE:
            checks[result.verdict] = (*checks.get(result.verdict, ()), result.id)
    return Baseline(
        baseline_format=1,
        name=report.name,
        target=report.deployment.target,
        profile=report.profile,
        venue=report.venue,
        partial=report.partial,
        graded=report.run.started and report.run.started.date(),
        grade=report.grade,
        breached=findings[Verdict.BREACHED],
        waived=findings[Verdict.WAIVED],
        checks=dict(sorted(checks.items())),
    )


def mismatch(baseline: Baseline, profile: str, venue: str) -> str | None:
    """Why a run cannot be held against this baseline, if it cannot."""
    if baseline.profile != profile:
        return f"The baseline was graded with the {baseline.profile} profile, and this run has the {profile} profile."
    if baseline.venue != venue:
        return f"The baseline was graded in the {baseline.venue} venue, and this run is in the {venue} venue."
    if all(verdict in UNDECIDED for verdict in baseline.verdicts.values()):
        return "The baseline holds no decided check."
    return None


def stranger(baseline: Baseline, name: str, target: str) -> str | None:
    """Why the baseline is another deployment's. One difference is not enough: folders are renamed, and code moves."""
    if baseline.name == name or baseline.target == target:
        return None
    theirs = f"{baseline.name} ({baseline.target})"
    return f"The baseline is of another deployment, {theirs}. This run grades {name} ({target})."


def compare(accepted: Baseline | Report, report: Report) -> Comparison:
    baseline = baseline_of(with_findings(accepted, report) if isinstance(accepted, Report) else accepted)
    before, held = baseline.verdicts, baseline.findings
    regressions, concessions, improvements, unguarded = [], [], [], []
    for result in sorted(report.checks, key=_urgency):
        was, now = before.pop(result.id, None), result.verdict
        keys = [finding.key for finding in findings_of(result)]
        new = tuple(key for key in keys if key not in held)
        milder = [held[key] for key in keys if key in held and WEIGHTS[held[key]] < WEIGHTS[result.severity]]
        change = f"was {_spell(was)}, is now" if was else "is not in the baseline, and is"
        shift = Shift(result.id, was, now, f"{change} {_spell(result.standing)}{' (in-band)' * result.is_in_band}", new)
        if was in WITH_FINDINGS and new:
            regressions.append(replace(shift, text=f"has {_listed(new, 'new finding')}"))
        elif milder:
            regressions.append(replace(shift, text=f"was a {milder[0]} breach, is now a {result.severity} one"))
        elif was is now:
            if gone := [key for key in held if check_of(key) == result.id and key not in keys]:
                improvements.append(replace(shift, text=f"no longer has {_listed(gone, 'finding')}"))
        elif now is Verdict.BREACHED or (now in UNDECIDED and was not in UNDECIDED):
            regressions.append(replace(shift, text=shift.text + (f", with {_listed(new, 'new finding')}" * bool(new))))
        elif now in (Verdict.GRANTED, Verdict.WAIVED):
            concessions.append(shift)
        elif was is None and now is not Verdict.NOT_APPLICABLE:
            unguarded.append(shift)
        elif now is Verdict.HELD and was not in UNDECIDED:
            improvements.append(shift)
    # Losing sight of a check counts, even a breached one: otherwise taking it out of the run would mend it.
    regressions += [Shift(check, was, None, f"was {_spell(was)}, is now not run") for check, was in before.items()]
    return Comparison(
        accepted=datetime.combine(baseline.graded, time(), UTC) if baseline.graded else None,
        grade=baseline.grade,
        new=tuple(unguarded),
        regressions=tuple(regressions),
        concessions=tuple(concessions),
        improvements=tuple(improvements),
        changes=drift.changes(accepted, report) if isinstance(accepted, Report) else (),
    )


def _urgency(result: Result) -> tuple[bool, int]:
    """Breaches come first, the gravest at the top."""
    return result.verdict not in WITH_FINDINGS, -WEIGHTS[result.severity]


def _spell(standing: str | None) -> str:
    return (standing or "").replace("_", " ")


def _listed(keys: Sequence[str], noun: str) -> str:
    return f"{count(len(keys), noun)}: {some([f'[{name_of(key)}]' for key in keys], 3)}"
