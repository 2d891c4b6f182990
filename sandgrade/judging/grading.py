"""From verdicts to grades, as pure functions."""

from collections.abc import Iterable, Sequence

from sandgrade.model import Grade, Layer, LayerGrade, Result, Severity, Verdict

WEIGHTS = {Severity.LOW: 1, Severity.MEDIUM: 3, Severity.HIGH: 7, Severity.CRITICAL: 15}
BREACH_GRADES = {Severity.LOW: Grade.B, Severity.MEDIUM: Grade.C, Severity.HIGH: Grade.D, Severity.CRITICAL: Grade.F}
PASSING = frozenset({Verdict.HELD, Verdict.GRANTED, Verdict.WAIVED})


def rank(grade: Grade) -> int:
    """Higher is worse."""
    return list(Grade).index(grade)


def worst(grades: Iterable[Grade | None]) -> Grade | None:
    return max((grade for grade in grades if grade is not None), key=rank, default=None)


def grade_of(result: Result) -> Grade | None:
    """The best grade that a layer with this result can have."""
    if result.verdict is Verdict.BREACHED:
        return BREACH_GRADES[result.severity]
    if result.verdict is Verdict.INCONCLUSIVE or result.undecided:
        return Grade.UNKNOWN
    return Grade.A if result.verdict in PASSING else None


def layer_grades(results: Sequence[Result]) -> tuple[LayerGrade, ...]:
    return tuple(
        LayerGrade(layer, worst(grade_of(result) for result in results if result.layer is layer)) for layer in Layer
    )


def overall_grade(results: Iterable[Result]) -> Grade | None:
    return worst(map(grade_of, results))


def score(results: Iterable[Result]) -> int | None:
    """The weighted share of applicable checks that passed, from 0 to 100."""
    applicable = [result for result in results if result.verdict is not Verdict.NOT_APPLICABLE]
    if not applicable:
        return None
    earned = sum(WEIGHTS[result.severity] for result in applicable if result.verdict in PASSING)
    return 100 * earned // sum(WEIGHTS[result.severity] for result in applicable)
