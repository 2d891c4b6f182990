"""report.md, for a job summary or a pull request comment."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from sandgrade.judging.coverage import IN_BAND_MEANING
from sandgrade.model import NOT_COVERED, Comparison, Gate, Report, Result, Verdict
from sandgrade.text import count

from . import digest, surface
from .markdown_text import block, code, prose

LENGTH_LIMIT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
TEXT_LENGTH = 400
EVIDENCE_SHOWN = 3
FINDINGS_SHOWN = 4
ITEMS_SHOWN = 20
DOORS_SHOWN = 6


def render(report: Report) -> str:
    sections = [*_opening(report), *_surface(report), *_findings(report), *_not_covered(report), *_in_band(report)]
    kept: list[str] = []
    room = LENGTH_LIMIT
    for section in sections:
        room -= len(section) + 2
        if room < 0:
            kept.append(f"This summary is cut short by {count(len(sections) - len(kept), 'section')}: see report.html.")
            break
        kept.append(section)
    return "\n\n".join(kept) + "\n"


def _text(text: str) -> str:
    return prose(digest.clipped(text, TEXT_LENGTH))


def _list(items: list[str]) -> str:
    more = [f"and {len(items) - ITEMS_SHOWN} more in report.html"] if len(items) > ITEMS_SHOWN else []
    return "\n".join(f"- {item}" for item in items[:ITEMS_SHOWN] + more)


def _opening(report: Report) -> Iterator[str]:
    yield f"## sandgrade: {_text(report.name)} gets {report.grade or 'no grade'}"
    score = "" if report.score is None else f", with a score of {report.score}"
    afar = ", from afar," * report.deployment.remote
    yield f"This {report.profile} run in the {report.venue} venue{afar} {digest.coverage(report)}{score}."
    yield from (f"> Note: {_text(note)}" for note in digest.caveats(report))
    if report.gate:
        yield from _gate(report.gate)
    rows = (
        f"| {layer.id} | **{layer.grade or '-'}** | {digest.tally_text(digest.in_layer(report, layer.id))} |"
        for layer in report.layers
    )
    yield "\n".join(["| Layer | Grade | Checks |", "|---|:-:|---|", *rows])
    if report.gate and report.gate.baseline:
        yield from _comparison(report.gate.baseline)
    if fixes := digest.best_fixes(report):
        yield "### Fix first"
        yield "\n".join(
            f"{number}. {', '.join(code(result.id) for result in fix.results)}: {_text(fix.text)} "
            f"(then grade {fix.grade}, score {fix.score})"
            for number, fix in enumerate(fixes, 1)
        )


def _gate(gate: Gate) -> Iterator[str]:
    yield f"**Gate {digest.GATE_WORDS[gate.status]}** (exit status {gate.status})"
    kinds = {"Fails": gate.failures, "In doubt": gate.doubts, "Warning": gate.warnings}
    if reasons := [f"**{word}:** {_text(reason)}" for word, members in kinds.items() for reason in members]:
        yield _list(reasons)


def _comparison(baseline: Comparison) -> Iterator[str]:
    yield f"### {digest.baseline_heading(baseline)}"
    # Each kind is cut short by itself, so that many new checks cannot push a regression out.
    shifts = [
        [f"**{word}** {code(shift.check)} {_text(shift.text)}" for _, shift in members]
        for word, members in groupby(digest.shifts(baseline), itemgetter(0))
    ]
    changes = [
        f"**changed** {_text(change.what)}: {_side(change.before)} → {_side(change.after)}"
        for change in baseline.changes
    ]
    yield "\n".join(_list(items) for items in (*shifts, changes) if items) or "Nothing has changed."


def _side(value: str | None) -> str:
    return code(digest.clipped(value, TEXT_LENGTH)) if value else "none"


def _surface(report: Report) -> Iterator[str]:
    if not report.surface:
        return
    yield "### Ways in"
    yield f"{surface.tally(report)}."
    items = []
    for group in surface.groups(report):
        lands = f" → {_text(group.place)}" if group.first.lands else ""
        names = ", ".join(code(digest.clipped(name, TEXT_LENGTH)) for name in group.names[:DOORS_SHOWN])
        more = f" and {len(group.names) - DOORS_SHOWN} more" if len(group.names) > DOORS_SHOWN else ""
        items.append(f"**{group.standing.capitalize()}:** {names}{more}{lands}. {_text(group.reason)}".strip())
    yield _list(items)


def _findings(report: Report) -> Iterator[str]:
    noteworthy = digest.by_urgency(report, Verdict.BREACHED, Verdict.INCONCLUSIVE, Verdict.WAIVED, Verdict.GRANTED)
    if findings := [result for result in noteworthy if result.standing != NOT_COVERED]:
        yield "### Findings"
        yield from ("\n\n".join(_finding(report, result)) for result in findings)


def _not_covered(report: Report) -> Iterator[str]:
    if groups := digest.why_not_covered(report):
        yield "### Not covered"
        yield "\n".join(
            f"- {', '.join(map(code, ids))}: {_text(why)}"
            + (f" **Accepted:** {_text(acceptance)}" if acceptance else "")
            for (why, acceptance), ids in groups.items()
        )
    if lines := digest.lines_to_accept(report):
        yield f"{digest.HOW_TO_ACCEPT}\n\n{block(lines)}"


def _in_band(report: Report) -> Iterator[str]:
    if results := digest.in_band(report):
        yield "### In-band"
        yield f"These verdicts rest on {IN_BAND_MEANING}."
        yield "\n".join(f"- {code(result.id)}: {result.verdict}" for result in results)


def _finding(report: Report, result: Result) -> Iterator[str]:
    yield f"**{digest.word(result).capitalize()}** {code(result.id)} ({result.severity}): {_text(result.summary)}"
    if whereabouts := digest.whereabouts(result):
        yield " · ".join(f"{label} {code(digest.clipped(text, TEXT_LENGTH))}" for label, text in whereabouts)
    if lines := digest.finding_lines(report, result, FINDINGS_SHOWN):
        yield _list([f"**{label}** {_side(text)}" if label else text for label, text in lines])
    if result.waiver:
        yield f"Waived until {result.waiver.expires}: {_text(result.waiver.reason)}"
    yield "<details><summary>Evidence and what to do</summary>"
    seen = [f"{each.witness}: {digest.clipped(each.text, TEXT_LENGTH)}" for each in digest.evidence_of(report, result)]
    if len(seen) > EVIDENCE_SHOWN:
        seen[EVIDENCE_SHOWN:] = [f"and {len(seen) - EVIDENCE_SHOWN} more in report.html"]
    if seen:
        yield block("\n".join(seen))
    if result.fix and result.verdict in (Verdict.BREACHED, Verdict.WAIVED):
        yield f"**Fix:** {prose(result.fix)}"
    if result.repeat:
        yield f"**Repeat:** {code(result.repeat)}"
    yield "</details>"
