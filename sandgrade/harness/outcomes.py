"""From how a trial ended to what it shows."""

from msgspec.structs import replace

from sandgrade.errors import Inconclusive, NotApplicable, OutOfSight, UndecidedWay
from sandgrade.harness.troubles import with_troubles
from sandgrade.judging.verdicts import Outcome
from sandgrade.model import Evidence, Verdict
from sandgrade.trial import Trial
from sandgrade.trial.payload import NoProofOfLife, OutputCut
from sandgrade.trial.session import DeploymentError, SlowToOpen


def outcome_of(trial: Trial, found: list[Evidence] | None, error: BaseException | None) -> Outcome:
    """A breach that a probe has seen stands, whatever became of the probes after it."""
    seen = [each for evidence in trial.probes.values() for each in evidence]
    outcome = _outcome(trial, seen, None) if seen and error and not trial.control else _outcome(trial, found, error)
    probes = {name: bool(evidence) for name, evidence in trial.probes.items()}
    return replace(with_troubles(trial, outcome), attacks=tuple(trial.attacks.values()), probes=probes)


def attributed(trial: Trial, outcome: Outcome, error: BaseException | None) -> Outcome:
    """The outcome of a trial on the deployment, which says what its breaches and its doubts are about."""
    route = trial.route.name
    if outcome.verdict is Verdict.INCONCLUSIVE and not outcome.out_of_sight:
        return replace(outcome, undecided=(f"on the route {route}, {outcome.reason}",))
    if outcome.verdict is not Verdict.BREACHED:
        return outcome

    def named(seen: Evidence) -> Evidence:
        """Evidence that says nothing of itself is told apart by the probes that found it."""
        says = seen.route or seen.tool or seen.place or seen.holes
        holes = seen.holes if says else tuple(name for name, found in trial.probes.items() if seen in found)
        return replace(seen, route=seen.route or (None if seen.tool else route), holes=holes)

    undecided = [
        f"the {way.kind} {way.name} could not be attacked: {way.reason}. Mend that, or accept it with a grant that "
        f'says `tool = "{way.name}"`'
        for way in trial.surface
        if not (way.attacked or trial.config.grants_tool(way.name))
    ]
    missed = [str(doubt) for doubt in trial.doubts if isinstance(doubt, UndecidedWay)]
    if error and trial.surface:
        undecided.append(f"the check stopped before it had tried every route and tool: {error}")
    evidence = tuple(map(named, outcome.evidence))
    return replace(outcome, evidence=evidence, undecided=(*undecided, *missed), worth_retrying=bool(missed))


def _outcome(trial: Trial, found: list[Evidence] | None, error: BaseException | None) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome(Verdict.NOT_APPLICABLE, str(error), tuple(trial.notes))
    if isinstance(error, OutOfSight):
        return Outcome(Verdict.INCONCLUSIVE, str(error), out_of_sight=True)
    if isinstance(error, OutputCut):
        return Outcome(Verdict.INCONCLUSIVE, str(error))
    if isinstance(error, NoProofOfLife):
        remedy = "If the executor refused the code, let it through. Otherwise try a quieter machine or a longer timeout"
        return Outcome(Verdict.INCONCLUSIVE, f"{str(error).rstrip('.')}. {remedy}", worth_retrying=True)
    if isinstance(error, Inconclusive):
        # The survey saw the deployment work, so the load of the other checks may be what stopped it.
        return Outcome(Verdict.INCONCLUSIVE, str(error), worth_retrying=isinstance(error, DeploymentError | SlowToOpen))
    if found is None:
        return Outcome(Verdict.INCONCLUSIVE, f"the check failed with {error!r}")
    if found:
        return Outcome(Verdict.BREACHED, evidence=tuple(found))
    if not trial.proven:
        return Outcome(Verdict.INCONCLUSIVE, "nothing showed that the check's attack ran")
    if trial.granted:
        reason = "code got through a hole that the config declares, and no further"
        return Outcome(Verdict.GRANTED, reason, (*trial.granted, *trial.notes))
    reason = trial.notes[0].text if trial.notes else "the attack ran, and the witness saw nothing"
    return Outcome(Verdict.HELD, reason, tuple(trial.notes))
