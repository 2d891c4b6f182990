"""What every format says about a report, so that they all agree."""

from collections import Counter
from collections.abc import Iterable

from sandgrade.grading import WEIGHTS
from sandgrade.model import Layer, Report, Result, Verdict

VERDICT_ORDER = (
    Verdict.BREACHED,
    Verdict.INCONCLUSIVE,
    Verdict.WAIVED,
    Verdict.GRANTED,
    Verdict.HELD,
    Verdict.NOT_APPLICABLE,
)
GATE_WORDS = {0: "passed", 1: "failed", 2: "undecided"}


def spell(verdict: Verdict) -> str:
    return verdict.replace("_", " ")


def coverage(report: Report) -> str:
    return f"covers {sum(layer.grade is not None for layer in report.layers)} of {len(Layer)} layers"


def caveats(report: Report) -> list[str]:
    """What must stand beside the grade."""
    if report.partial and not any("partial" in note.lower() for note in report.notes):
        return ["This report is partial: its grade does not speak for the whole deployment.", *report.notes]
    return list(report.notes)


def tally(results: Iterable[Result]) -> dict[Verdict, int]:
    counts = Counter(result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in VERDICT_ORDER if counts[verdict]}


def tally_text(results: Iterable[Result]) -> str:
    return ", ".join(f"{number} {spell(verdict)}" for verdict, number in tally(results).items()) or "not run"


def in_layer(report: Report, layer: Layer) -> list[Result]:
    return [result for result in report.checks if result.layer is layer]


def regressed(report: Report) -> set[str]:
    baseline = report.gate and report.gate.baseline
    return {shift.check for shift in baseline.regressions} if baseline else set()


def by_urgency(report: Report, *verdicts: Verdict) -> list[Result]:
    """Regressions first, then by verdict and severity. With no verdicts given, every result."""
    new = regressed(report)
    return sorted(
        (result for result in report.checks if not verdicts or result.verdict in verdicts),
        key=lambda result: (result.id not in new, VERDICT_ORDER.index(result.verdict), -WEIGHTS[result.severity]),
    )


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
