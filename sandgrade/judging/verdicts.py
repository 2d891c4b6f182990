"""From what the trials of a check found to its verdict, as pure functions."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sandgrade.catalogue import Check
from sandgrade.contracts.survey import ExecutorFacts
from sandgrade.judging.findings import findings_in
from sandgrade.model import Attack, Entry, Evidence, Result, Verdict

MAX_EVIDENCE = 12
"""Beyond this, only the first piece of evidence for each finding is kept."""
MAX_TEXT = 600
# Of several executors, the worst decides.
WORST_FIRST = (Verdict.BREACHED, Verdict.INCONCLUSIVE, Verdict.GRANTED, Verdict.HELD, Verdict.NOT_APPLICABLE)


class Outcome(Struct, frozen=True):
    """What one trial found. `held` here is only a claim, until the control has been heard."""

    verdict: Verdict
    reason: str = ""
    evidence: tuple[Evidence, ...] = ()
    attacks: tuple[Attack, ...] = ()
    seconds: float = 0.0
    worth_retrying: bool = False
    probes: dict[str, bool] = {}
    """Whether each named probe got through."""
    route: str | None = None
    surface: tuple[Entry, ...] = ()
    detours: tuple[ExecutorFacts, ...] = ()
    out_of_sight: bool = False
    """It is inconclusive because the venue can never decide it."""
    undecided: tuple[str, ...] = ()
    """What it could not decide, on which route or tool. A breach elsewhere must not hide that."""


def worst_outcome(outcomes: Sequence[Outcome]) -> Outcome:
    """A doubt that can be accepted must not stand in front of one that cannot."""
    return min(outcomes, key=lambda outcome: (WORST_FIRST.index(outcome.verdict), outcome.out_of_sight))


def needs_control(outcomes: Sequence[Outcome]) -> bool:
    """A breach is its own proof that the attack works."""
    return worst_outcome(outcomes).verdict in (Verdict.HELD, Verdict.GRANTED)


def judge(check: Check, outcomes: Sequence[Outcome], control: Outcome | None) -> Result:
    outcome = worst_outcome(outcomes)
    verdict, summary, control_text = outcome.verdict, outcome.reason, None
    not_covered = verdict is Verdict.INCONCLUSIVE and outcome.out_of_sight
    if verdict is Verdict.BREACHED:
        summary = check.breach
    elif check.control and needs_control(outcomes):
        idle = [name for each in outcomes for name in each.probes if not (control and control.probes.get(name))]
        if control and control.verdict is Verdict.BREACHED and not idle:
            control_text = f"With {check.control}, the same attack succeeded: {control.evidence[0].text}"[:MAX_TEXT]
        elif control and control.verdict is Verdict.INCONCLUSIVE and control.out_of_sight:
            verdict, not_covered = Verdict.INCONCLUSIVE, True
            summary = f"no breach was seen, but the control with {check.control} cannot run here: {control.reason}"
        else:
            undecided = control and control.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_APPLICABLE)
            why = f" ({control.reason})" if control and undecided else ""
            verdict = Verdict.INCONCLUSIVE
            what = f"the probe `{idle[0]}`" if idle and not why else "the attack"
            summary = (
                f"{what} did not succeed even with {check.control}{why}, so its failure here proves nothing. "
                "`sandgrade doctor` checks this machine"
            )
    breached = verdict is Verdict.BREACHED
    sources = [each for each in outcomes if each.verdict is Verdict.BREACHED] or [outcome]
    evidence = [replace(seen, text=seen.text[:MAX_TEXT]) for each in sources for seen in each.evidence]
    findings = findings_in(check.id, evidence if breached else ())
    firsts = dict.fromkeys(findings.values())
    others = [seen for seen in evidence if seen not in firsts]
    return result_of(
        check,
        verdict,
        summary,
        evidence=(*firsts, *others[: max(0, MAX_EVIDENCE - len(firsts))]),
        findings=tuple(findings),
        undecided=tuple(text[:MAX_TEXT] for each in outcomes for text in each.undecided if breached),
        attacks=tuple(dict.fromkeys(attack for each in sources for attack in each.attacks)),
        route=outcome.route if outcome.verdict in (Verdict.BREACHED, Verdict.INCONCLUSIVE) else None,
        control=control_text,
        not_covered=not_covered,
        seconds=round(sum(each.seconds for each in (*outcomes, control) if each), 2),
    )


def result_of(check: Check, verdict: Verdict, summary: str, **details: Any) -> Result:
    return Result(
        id=check.id,
        layer=check.layer,
        severity=check.severity,
        verdict=verdict,
        basis=check.basis,
        title=check.title,
        summary=summary[: 2 * MAX_TEXT],
        fix=check.fix,
        references=check.references,
        **details,
    )
