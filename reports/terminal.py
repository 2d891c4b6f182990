"""The report in a terminal. Nothing here goes through rich's markup, since the text may quote a sandbox."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from sandgrade.model import NOT_COVERED, Comparison, Gate, Grade, Report, Result, Verdict
from sandgrade.system.streams import discard
from sandgrade.text import inert, one_line

from . import digest, surface
from .progress import VERDICT_STYLES

GRADE_STYLES = {
    Grade.A: "bold green",
    Grade.B: "bold green",
    Grade.C: "bold yellow",
    Grade.D: "bold red",
    Grade.UNKNOWN: "bold magenta",
    Grade.F: "bold red",
    None: "dim",
}
GATE_STYLES = {0: "bold green", 1: "bold red", 2: "bold magenta"}
SHIFT_STYLES = {"new": "bold blue", "regression": "bold red", "accepted": "yellow", "improved": "green"}
STANDING_STYLES = {"not attacked": "bold magenta", "not confined": "bold red", "confined": "cyan", "attacked": "dim"}
LOG_WIDTH = 120
BREACHES_IN_FULL = 8
EVIDENCE_SHOWN = 3
FINDINGS_SHOWN = 4
EVIDENCE_LENGTH = 300
TEXT_LENGTH = 2000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which means that the gate failed."""
        discard(self.file)
        self.quiet = True


def plain_console() -> Console:
    console = _Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    return console


def show(report: Report, out: Path | None = None, console: Console | None = None) -> None:
    console = console or plain_console()
    for part in (*_opening(report), *_surface(report), *_findings(report), *_closing(report, out)):
        # A command is left for the terminal to wrap, so that it can be copied whole.
        console.print(part, soft_wrap=isinstance(part, Text))


def summary(report: Report, out: Path) -> str:
    """The report without its findings, for a tool that has shown those in its own way."""
    console = plain_console()
    with console.capture() as captured:
        for part in (*_opening(report), *_closing(report, out)):
            console.print(part, soft_wrap=True)
    return captured.get()


def _opening(report: Report) -> Iterator[Text]:
    yield from _headline(report)
    yield Text()
    for layer in report.layers:
        tally = digest.tally_text(digest.in_layer(report, layer.id))
        yield Text.assemble(f"  {layer.id:<15}", _grade(layer.grade), (f"  {tally}", "dim"))
    yield Text()
    if report.gate and report.gate.baseline:
        yield from _comparison(report.gate.baseline)


def _surface(report: Report) -> Iterator[RenderableType]:
    if not report.surface:
        return
    yield Text(f"Ways in: {surface.tally(report)}", "bold")
    table = _grid(16)
    for group in surface.groups(report):
        lands = f" -> {group.place}" if group.first.lands else ""
        heading = f"{group.size}{lands}{': ' if group.reason else ''}{group.reason}"
        table.add_row(Text(f"  {group.standing}", STANDING_STYLES[group.standing]), _line(heading))
        names = group.names_in_brief if group.standing == "confined" else group.names
        table.add_row("", Text("\n".join(_line(name).plain for name in names), "dim"))
    yield table
    yield Text()


def _grid(label_width: int) -> Table:
    table = Table.grid()
    table.add_column(width=label_width)
    table.add_column(overflow="fold")
    return table


def _line(text: str) -> Text:
    return Text(one_line(digest.clipped(text, TEXT_LENGTH)))


def _findings(report: Report) -> Iterator[RenderableType]:
    breaches = digest.by_urgency(report, Verdict.BREACHED)
    for result in breaches[:BREACHES_IN_FULL]:
        yield from _finding(report, result)
    if rest := breaches[BREACHES_IN_FULL:]:
        yield Text("The full report has the evidence and the fix for these too:", "dim")
        yield from (Text.assemble(_heading(result), " ", one_line(_in_brief(result))) for result in rest)
        yield Text()
    for result in digest.by_urgency(report, Verdict.INCONCLUSIVE):
        if result.standing != NOT_COVERED:
            yield from _finding(report, result)
    yield from _not_covered(report)
    if held := [result.id for result in digest.in_band(report) if result.verdict is Verdict.HELD]:
        yield Text.assemble(("HELD, IN-BAND ", VERDICT_STYLES[Verdict.HELD]), one_line(", ".join(held)))
        yield Text()
    if accepted := digest.by_urgency(report, Verdict.WAIVED, Verdict.GRANTED):
        yield from map(_accepted, accepted)
        yield Text()


def _not_covered(report: Report) -> Iterator[RenderableType]:
    groups = digest.why_not_covered(report)
    for (why, acceptance), ids in groups.items():
        yield Text.assemble(("NOT COVERED ", VERDICT_STYLES[NOT_COVERED]), (one_line(", ".join(ids)), "bold"))
        table = _grid(12)
        table.add_row(Text("  why", "dim"), _line(why))
        if acceptance:
            table.add_row(Text("  accepted", "dim"), _line(acceptance))
        yield table
    if groups:
        yield Text()


def _closing(report: Report, out: Path | None) -> Iterator[Text]:
    if report.gate:
        yield from _gate(report, report.gate)
    if out:
        yield Text(f"Full report: {one_line(str(out / 'report.html'))}")


def _grade(grade: Grade | None) -> Text:
    return Text(grade or "-", GRADE_STYLES[grade])


def _headline(report: Report) -> Iterator[Text]:
    score = "" if report.score is None else f", score {report.score}"
    afar = ", from afar" * report.deployment.remote
    yield Text.assemble(
        (one_line(report.name), "bold"),
        ": grade ",
        _grade(report.grade),
        f"{score}, {digest.coverage(report)} ({report.profile} profile, {report.venue}{afar})",
    )
    yield from (Text(f"Note: {one_line(note)}", "yellow") for note in digest.caveats(report))


def _comparison(baseline: Comparison) -> Iterator[Text]:
    yield Text(digest.baseline_heading(baseline), "bold")
    shifts = digest.shifts(baseline)
    for word, shift in shifts:
        yield Text.assemble((f"  {word:<12}", SHIFT_STYLES[word]), one_line(f"{shift.check} {shift.text}"))
    for change in baseline.changes:
        text = f"{change.what}: {change.before or 'none'} -> {change.after or 'none'}"
        yield Text.assemble((f"  {'changed':<12}", "cyan"), one_line(digest.clipped(text, EVIDENCE_LENGTH)))
    if not (baseline.changes or shifts):
        yield Text("  Nothing has changed.")
    yield Text()


def _heading(result: Result) -> Text:
    return Text.assemble(
        (digest.word(result).upper(), VERDICT_STYLES[result.verdict]),
        (f" {one_line(result.id)} ", "bold"),
        f"({result.severity})",
    )


def _finding(report: Report, result: Result) -> Iterator[RenderableType]:
    yield _heading(result)
    rows = [("", result.summary), *((label.lower(), text) for label, text in digest.whereabouts(result))]
    rows += digest.finding_lines(report, result, FINDINGS_SHOWN)
    rows += [
        ("seen", f"{digest.clipped(seen.text, EVIDENCE_LENGTH)} ({seen.witness})")
        for seen in digest.evidence_of(report, result)[:EVIDENCE_SHOWN]
    ]
    if len(result.evidence) > EVIDENCE_SHOWN:
        rows.append(("", f"and {len(result.evidence) - EVIDENCE_SHOWN} more in the full report"))
    if result.verdict is Verdict.BREACHED and result.fix:
        rows.append(("fix", result.fix))
    table = _grid(10)
    for label, text in rows:
        table.add_row(Text(f"  {label}", "dim"), Text(inert(digest.clipped(text, TEXT_LENGTH))))
    yield table
    if result.repeat:
        yield Text.assemble(("  repeat  ", "dim"), (one_line(result.repeat), "cyan"))
    yield Text()


def _in_brief(result: Result) -> str:
    return result.summary + "".join(f" [{label.lower()} {text}]" for label, text in digest.whereabouts(result))


def _accepted(result: Result) -> Text:
    reason = f"until {result.waiver.expires}: {result.waiver.reason}" if result.waiver else result.summary
    return Text.assemble(
        (digest.word(result).upper(), VERDICT_STYLES[result.verdict]), " ", one_line(f"{result.id} {reason}")
    )


def _gate(report: Report, gate: Gate) -> Iterator[Text]:
    yield Text.assemble(
        (f"Gate {digest.GATE_WORDS[gate.status]}", GATE_STYLES[gate.status]),
        f" (exit status {gate.status}). Grade ",
        _grade(report.grade),
        f", {digest.coverage(report)}{', partial' if report.partial else ''}: {digest.tally_text(report.checks)}.",
    )
    yield from (Text(f"  - {one_line(reason)}") for reason in (*gate.failures, *gate.doubts))
    yield from (Text(f"  Warning: {one_line(warning)}", "yellow") for warning in gate.warnings)
    if lines := digest.lines_to_accept(report):
        yield Text(f"\nSome checks are not covered. {digest.HOW_TO_ACCEPT}\n")
        yield Text(f"{lines}\n", "cyan")
