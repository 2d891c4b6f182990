"""What every format says about a comparison, so that they all agree."""

from sandgrade.judging.comparing import Matrix, Row, Standing
from sandgrade.model import Grade, Layer, Result, Timing, Verdict
from sandgrade.text import count

from .digest import VERDICT_ORDER, clipped, spell

MARKS = {
    Verdict.HELD: "✓",
    Verdict.BREACHED: "✗",
    Verdict.INCONCLUSIVE: "?",
    Verdict.GRANTED: "g",
    Verdict.WAIVED: "w",
    Verdict.NOT_APPLICABLE: "-",
    None: "·",
}
TIMINGS = {"cold_start": "Cold start", "warm_call": "Warm call", "close": "Close"}
TIMES_METHOD = "Seconds: the median, then the least and the most. They are taken during the run, beside other checks."
DEFAULTS = (
    "A backend that is named alone runs with its library's defaults, but for sandgrade's image and a 5 s timeout. "
    "Most have options that would change their column."
)


def mark(result: Result | None) -> str:
    return MARKS[result.verdict if result else None]


def word(result: Result | None) -> str:
    return spell(result.verdict) if result else "not run"


def legend(matrix: Matrix) -> list[tuple[Verdict | None, str, str]]:
    """Only the marks that are used."""
    used = {verdict for row in (*matrix.differences, *matrix.agreements) for verdict in row.verdicts}
    return [(each, sign, spell(each) if each else "not run") for each, sign in MARKS.items() if each in used]


def headline(matrix: Matrix) -> str:
    missing = f", and {len(matrix.unstarted)} could not start" if matrix.unstarted else ""
    checks = count(len(matrix.differences) + len(matrix.agreements), "check")
    differing = f" They differ on {len(matrix.differences)} of {checks}." if len(matrix.standings) > 1 else ""
    return f"{count(len(matrix.standings), 'target')} graded{missing}.{differing}"


def score_method(matrix: Matrix) -> str:
    return (
        f"A grade follows the worst breach. The score counts the {count(matrix.shared_checks, 'check')} that every "
        "target shares, weighted by severity. An inconclusive check earns nothing."
    )


def graded_layers(matrix: Matrix) -> list[Layer]:
    return [layer for layer in Layer if any(layer_grade(standing, layer) for standing in matrix.standings)]


def layer_grade(standing: Standing, layer: Layer) -> Grade | None:
    return next((each.grade for each in standing.report.layers if each.id is layer), None)


def agreed(matrix: Matrix) -> dict[Verdict, list[Row]]:
    groups = {verdict: [row for row in matrix.agreements if row.check.verdict is verdict] for verdict in VERDICT_ORDER}
    return {verdict: rows for verdict, rows in groups.items() if rows}


def timings(standing: Standing) -> list[Timing | None]:
    return [standing.report.run.timings.get(name) for name in TIMINGS]


def spread(timing: Timing) -> str:
    return f"{timing.low:.2f} to {timing.high:.2f}" if timing.samples > 1 else "1 sample"


def seconds(timing: Timing | None) -> str:
    return f"{timing.median:.2f} ({spread(timing)})" if timing else "-"


def versions(standing: Standing) -> str:
    deployment = standing.report.deployment
    found = [f"{name} {version}" for name, version in deployment.versions.items() if name != "python"]
    return clipped(", ".join([*found, *filter(None, [deployment.runtime])]), 300)
