"""What every format says about a report, so that they all agree."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from sandgrade.judging.coverage import IN_BAND_MEANING, unaccepted
from sandgrade.judging.coverage import caveats as coverage_caveats
from sandgrade.judging.findings import name_of
from sandgrade.judging.grading import WEIGHTS, overall_grade, score
from sandgrade.model import (
    NOT_COVERED,
    Comparison,
    Evidence,
    Finding,
    Grade,
    Layer,
    Location,
    Report,
    Result,
    Shift,
    Verdict,
)
from sandgrade.text import one_line

from . import surface

VERDICT_ORDER = (
    Verdict.BREACHED,
    Verdict.INCONCLUSIVE,
    NOT_COVERED,
    Verdict.WAIVED,
    Verdict.GRANTED,
    Verdict.HELD,
    Verdict.NOT_APPLICABLE,
)
GATE_WORDS = {0: "passed", 1: "failed", 2: "undecided"}
HOW_TO_ACCEPT = "If the gate may do without them, add this to sandgrade.toml, and make each reason your own:"


class Fix(Struct, frozen=True):
    """One change, with the grade and score that it and the fixes before it would give."""

    text: str
    results: tuple[Result, ...]
    grade: Grade | None
    score: int | None


def spell(verdict: str) -> str:
    return verdict.replace("_", " ")


def word(result: Result) -> str:
    """A verdict on the code's own word is never shown without saying so."""
    return spell(result.standing) + ", in-band" * result.is_in_band


def coverage(report: Report) -> str:
    """A layer in which the run covered no check has a grade, "?", and is not counted."""
    graded = [in_layer(report, layer.id) for layer in report.layers if layer.grade is not None]
    left_out = {NOT_COVERED, Verdict.NOT_APPLICABLE}
    covered = [layer for layer in graded if not (layer and all(each.standing in left_out for each in layer))]
    in_part = sum(any(each.standing == NOT_COVERED for each in layer) for layer in covered)
    return f"covers {len(covered)} of {len(Layer)} layers" + f" ({in_part} in part)" * bool(in_part)


def venue(report: Report) -> str:
    return f"{report.venue} venue" + ", from afar" * report.deployment.remote


def not_covered(report: Report) -> list[Result]:
    return [result for result in report.checks if result.standing == NOT_COVERED]


def why_not_covered(report: Report) -> dict[tuple[str, str | None], list[str]]:
    """The checks' ids, by what keeps the run from deciding them and by the team's reason for accepting that."""
    groups: dict[tuple[str, str | None], list[str]] = {}
    for result in not_covered(report):
        groups.setdefault((result.summary, result.acceptance), []).append(result.id)
    return groups


def lines_to_accept(report: Report) -> str:
    """The TOML that accepts each check which is not covered and keeps the gate from passing."""

    def quoted(text: str) -> str:
        return json.dumps(one_line(text), ensure_ascii=False)

    return "\n".join(
        f"[[not_covered]]\ncheck = {quoted(result.id)}\nreason = {quoted(clipped(result.summary.split('. ')[0], 200))}"
        for result in unaccepted(report.checks)
    )


def in_band(report: Report) -> list[Result]:
    return [result for result in by_urgency(report) if result.is_in_band]


def caveats(report: Report) -> list[str]:
    """What must stand beside the grade."""
    notes = [*filter(None, [surface.gap(report)]), *coverage_caveats(report), *report.notes]
    if report.partial and not any("partial" in note.lower() for note in report.notes):
        return ["This report is partial: its grade does not speak for the whole deployment.", *notes]
    return notes


def place(location: Location | None) -> str:
    return f"{location.file}:{location.line}" if location else ""


def whereabouts(result: Result) -> list[tuple[str, str]]:
    """By which way in the finding came, and where in the user's files it points."""
    return [(label, text) for label, text in (("Route", result.route), ("At", place(result.location))) if text]


def findings_by_route(report: Report) -> dict[str | None, list[Result]]:
    found: dict[str | None, list[Result]] = {}
    for result in by_urgency(report, Verdict.BREACHED, Verdict.INCONCLUSIVE, Verdict.WAIVED):
        ways = dict.fromkeys(each.tool or each.route for each in result.findings)
        # Every check runs on the usual route, so naming there those that met no other would say nothing.
        is_particular = len(ways) > 1 or any(each.tool for each in result.findings)
        for way in ways if is_particular else [result.route]:
            found.setdefault(way, []).append(result)
    return found


def new_findings(report: Report) -> set[str]:
    """The keys that the baseline does not hold."""
    baseline = report.gate and report.gate.baseline
    shifts = (*baseline.regressions, *baseline.concessions) if baseline else ()
    return {key for shift in shifts for key in shift.findings}


def new_first(report: Report, result: Result) -> list[tuple[Finding, bool]]:
    """Each of its findings, and whether it is new."""
    new = new_findings(report)
    return sorted(((each, each.key in new) for each in result.findings), key=lambda pair: not pair[1])


def finding_lines(report: Report, result: Result, most: int) -> list[tuple[str, str]]:
    """Labelled lines for a format that shows only some evidence, where that evidence could hide a finding."""
    findings = new_first(report, result)
    if len(findings) < 2 and not any(is_new for _, is_new in findings):
        findings = []
    lines = [
        ("new" if is_new else "found", name_of(each.key) + f", at {place(each.location)}" * bool(each.location))
        for each, is_new in findings[:most]
    ]
    lines += [("", f"and {len(findings) - most} more in the full report")] * (len(findings) > most)
    return lines + [("unsure", text) for text in result.undecided[:most]]


def evidence_of(report: Report, result: Result) -> list[Evidence]:
    """That of new findings first."""
    new = {each.text for each, is_new in new_first(report, result) if is_new}
    return sorted(result.evidence, key=lambda seen: seen.text not in new)


def alone(result: Result, finding: Finding) -> Result:
    """The result, as if the check had found nothing else."""

    def shows(seen: Evidence) -> bool:
        is_on_it = (seen.tool, seen.place) == (finding.tool, finding.place) and finding.route in (None, seen.route)
        return is_on_it and finding.hole in (seen.holes or (None,))

    evidence = tuple(filter(shows, result.evidence)) or result.evidence
    location = finding.location or result.location
    return replace(result, findings=(finding,), evidence=evidence, route=finding.route, location=location)


def tally(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.standing for result in results)
    return {verdict: counts[verdict] for verdict in VERDICT_ORDER if counts[verdict]}


def tally_text(results: Iterable[Result]) -> str:
    results = list(results)
    said = Counter(result.standing for result in results if result.is_in_band)
    counts = (
        f"{number} {spell(verdict)}" + f" ({said[verdict]} in-band)" * bool(said[verdict])
        for verdict, number in tally(results).items()
    )
    return ", ".join(counts) or "not run"


def in_layer(report: Report, layer: Layer) -> list[Result]:
    return [result for result in report.checks if result.layer is layer]


def regressed(report: Report) -> set[str]:
    baseline = report.gate and report.gate.baseline
    return {shift.check for shift in baseline.regressions} if baseline else set()


def new_checks(report: Report) -> set[str]:
    baseline = report.gate and report.gate.baseline
    return {shift.check for shift in baseline.new} if baseline else set()


def by_urgency(report: Report, *verdicts: Verdict) -> list[Result]:
    """Regressions first, then by verdict, what is new, and severity. With no verdicts given, every result."""
    worse, new = regressed(report), new_checks(report)

    def urgency(result: Result) -> tuple[bool, int, bool, int]:
        return (
            result.id not in worse,
            VERDICT_ORDER.index(result.standing),
            result.id not in new,
            -WEIGHTS[result.severity],
        )

    return sorted((result for result in report.checks if not verdicts or result.verdict in verdicts), key=urgency)


def shifts(baseline: Comparison) -> list[tuple[str, Shift]]:
    kinds = {
        "regression": baseline.regressions,
        "new": baseline.new,
        "accepted": baseline.concessions,
        "improved": baseline.improvements,
    }
    return [(word, shift) for word, members in kinds.items() for shift in members]


def baseline_heading(baseline: Comparison) -> str:
    accepted = f" of {baseline.accepted:%Y-%m-%d}" if baseline.accepted else ""
    return f"Since the baseline{accepted} (grade {baseline.grade or '-'})"


def best_fixes(report: Report, limit: int = 3) -> list[Fix]:
    """A grade follows the worst breach, so the gravest comes first, and then the one that mends the most.

    Fixes that open with the same sentence are one change. What follows that sentence is particular to a check.
    """
    groups: dict[str, list[Result]] = {}
    for result in by_urgency(report, Verdict.BREACHED):
        groups.setdefault(_sentences(result)[0], []).append(result)

    def worth(opening: str) -> tuple[int, int]:
        weights = [WEIGHTS[result.severity] for result in groups[opening]]
        return max(weights), sum(weights)

    fixes, checks = [], report.checks
    for opening in sorted(groups, key=worth, reverse=True)[:limit]:
        mended = groups[opening]
        ids = {result.id for result in mended}
        checks = tuple(replace(each, verdict=Verdict.HELD) if each.id in ids else each for each in checks)
        shared = takewhile(lambda versions: len(set(versions)) == 1, zip(*map(_sentences, mended), strict=False))
        text = " ".join(versions[0] for versions in shared)
        fixes.append(Fix(text, tuple(mended), overall_grade(checks), score(checks)))
    return fixes


def _sentences(result: Result) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])", result.fix or f"Mend {result.id}.")


def account(result: Result) -> str:
    """All of a result as plain lines, for a format that has one field of text."""
    lines = [result.summary, *(f"{label}: {text}" for label, text in whereabouts(result))]
    lines += [f"Seen ({seen.witness}): {seen.text}" for seen in result.evidence]
    lines += [f"Finding: {each.key}" for each in result.findings]
    lines += [f"Undecided: {text}" for text in result.undecided]
    if result.is_in_band:
        lines.append(f"Basis: in-band, {IN_BAND_MEANING}")
    if result.is_accepted:
        lines.append(f"Accepted as not covered: {result.acceptance}")
    if result.waiver:
        lines.append(f"Waived until {result.waiver.expires}: {result.waiver.reason}")
    if result.fix and result.verdict in (Verdict.BREACHED, Verdict.WAIVED):
        lines.append(f"Fix: {result.fix}")
    if result.repeat:
        lines.append(f"Repeat: {result.repeat}")
    return "\n".join(lines)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
