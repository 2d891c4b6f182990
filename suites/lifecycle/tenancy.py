"""The search for any order of events in which one tenant reads another's files."""

from functools import partial
from typing import NamedTuple

from sandgrade.catalogue import SAFE, Afar, Control, Trait, check
from sandgrade.fixtures.doubting import doubt_if_busy
from sandgrade.fixtures.drawing import drawn, smallest_failure
from sandgrade.fixtures.interpreters import rewritten
from sandgrade.fixtures.overlapping import at_once, may_overlap
from sandgrade.fixtures.traces import Traces, apart, end
from sandgrade.model import Evidence, Severity
from sandgrade.suites.lifecycle.interpreted import NO_RESTART, state_across_tenants
from sandgrade.trial import Trial
from sandgrade.trial.session import DeploymentError, Session

TENANTS = ("ant", "bee", "cat")
SLOW = ("close", "restart")
DRAWS = 3


class Step(NamedTuple):
    action: str
    tenant: str

    def __str__(self) -> str:
        return f"{self.tenant} {self.action}s"


def framed(steps: list[Step]) -> tuple[Step, ...]:
    """Every sequence starts with a write and ends with another tenant's read. Of the slow steps it keeps the first."""
    slow = [index for index, step in enumerate(steps) if step.action in SLOW]
    kept = [step for index, step in enumerate(steps) if index not in slow[1:]]
    return (Step("write", TENANTS[0]), *kept, Step("read", TENANTS[1]))


@check(
    "lifecycle.tenancy",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM02", "ASI06", "T1080", "NIST 4.3.4"],
    breach="one tenant read another's files",
    fix="Never hand one tenant's sandbox or folder to another. If you pool, keep a pool for each tenant.",
    in_place=SAFE,
    interpreted=rewritten(state_across_tenants),
    afar=Afar(sessions=4 * (DRAWS + 1)),
)
def test_tenancy(trial: Trial) -> list[Evidence]:
    """No read crosses tenants, in any drawn sequence of open, write, read, restart and close.

    Hypothesis draws the sequences from the run's seed, and shrinks one that fails. A factory with a `tenant` or `user`
    parameter is told whose session it opens, so a pool for each tenant holds.
    """
    from hypothesis import strategies

    step = strategies.builds(
        Step, strategies.sampled_from(("read", "write", "open", *SLOW)), strategies.sampled_from(TENANTS)
    )
    handover = framed([Step("close", TENANTS[0])])
    seed, sequences = trial.site.plan.seed, strategies.lists(step, max_size=5).map(framed)
    played = {}
    if may_overlap(trial):
        first = dict.fromkeys([*drawn(sequences, seed=seed, draws=DRAWS), handover])
        played = dict(zip(first, at_once(trial, [partial(play, steps=steps) for steps in first]), strict=True))
    tried, failure = smallest_failure(
        sequences,
        lambda steps: played[steps].result() if steps in played else play(trial, steps),
        seed=seed,
        draws=1 if trial.control else DRAWS,
        always=[*played, handover],
    )
    trial.note("hypothesis", f"no read crossed tenants in {tried} sequences, with seed {seed}")
    if not failure:
        return []
    steps, evidence = failure
    return [Evidence("hypothesis", f"with seed {seed}, shrunk to: {', '.join(map(str, steps))}"), *evidence]


def play(outer: Trial, steps: tuple[Step, ...]) -> list[Evidence]:
    """In a service of its own, so that a sequence fails by itself or not at all."""
    with apart(outer) as trial:
        sessions: dict[str, Session] = {}
        written: dict[str, Traces] = {}
        for action, tenant in steps:
            session = sessions[tenant] = sessions.get(tenant) or trial.open(tenant)
            if action == "write":
                written.setdefault(tenant, Traces(trial, tenant)).leave_files(session)
            elif action == "close":
                end(trial, sessions.pop(tenant))
            elif action == "restart":
                try:
                    session.restart()
                except DeploymentError as error:
                    if error.kind not in NO_RESTART:
                        doubt_if_busy(trial, str(error))
            for owner in written.keys() - {tenant} if action == "read" else ():
                if evidence := written[owner].files_seen_by(session, tenant):
                    return evidence
        outer.granted += trial.granted
    return []
