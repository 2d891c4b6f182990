"""The search for any order of events in which one tenant reads another's files."""

from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sandgrade.catalogue import SAFE, Afar, Control, Trait, check
from sandgrade.contracts.faults import EngineFault
from sandgrade.errors import NotApplicable, OutOfSight
from sandgrade.fixtures.doubting import doubt_if_busy, excusing
from sandgrade.fixtures.drawing import drawn, smallest_failure
from sandgrade.fixtures.engine_faults import engine_faults, has_own_engine
from sandgrade.fixtures.interpreters import rewritten
from sandgrade.fixtures.overlapping import at_once, may_overlap
from sandgrade.fixtures.traces import Traces, apart, close, end, restarted
from sandgrade.model import Evidence, Severity
from sandgrade.suites.lifecycle.interpreted import state_across_tenants
from sandgrade.suites.lifecycle.pools import REMOVAL_SECONDS, most_sessions, sandbox_of
from sandgrade.system.waiting import lasting
from sandgrade.trial import Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, Hung, ServiceDied, Session

TENANTS = ANT, BEE, CAT, DOG = ("ant", "bee", "cat", "dog")
WRITES, READS, OPENS = "writes files", "looks for the others' files", "opens a session"
CLOSES, FAILS, RESTARTS = SLOW = "closes the session", "ends the session with an error", "restarts the sandbox"
CROWDS = "is followed by tenant after tenant, who all stay, if a sandbox has been kept"
DRAWS = 2
SHARED = (
    "two tenants got the same sandbox, and only a range can show that they stay apart when its wipe fails or the pool "
    "is full. Keep a pool for each tenant, or grade the pool in a range"
)


class Step(NamedTuple):
    tenant: str
    action: str
    fault: EngineFault | None = None

    def __str__(self) -> str:
        return f"{self.tenant} {self.action}" + f", while {self.fault}" * bool(self.fault)


Steps = tuple[Step, ...]
ENDINGS = ((CLOSES, None), (FAILS, None), (CLOSES, EngineFault()))


def framed(steps: list[Step]) -> Steps:
    """Every sequence starts with a write and ends with another tenant's read. Of the slow steps it keeps the first."""
    slow = [index for index, step in enumerate(steps) if step.action in SLOW]
    kept = [step for index, step in enumerate(steps) if index not in slow[1:]]
    return (Step(ANT, WRITES), *kept, Step(BEE, READS))


def relay(endings: tuple[tuple[str, EngineFault | None], ...]) -> Steps:
    """Each tenant leaves in another way, and the next one looks. In a pool, it may be a much later one."""
    turns = ((Step(tenant, WRITES), Step(tenant, *ending)) for tenant, ending in zip(TENANTS, endings, strict=False))
    return (*(step for turn in turns for step in turn), Step(TENANTS[len(endings)], READS), Step(ANT, CROWDS))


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
    """No read crosses tenants, in any drawn sequence of what they and the engine do.

    Tenants open, write, read, restart, close, fail and come back, and the engine fails or stalls at some request.
    Hypothesis draws the sequences from the run's seed, and shrinks one that fails. Where a sandbox outlasts its
    session, more tenants come than `[limits] pool_size`, and all stay. A factory with a `tenant` or `user` parameter
    is told whose session it opens, so a pool for each tenant holds.
    """
    from hypothesis import strategies as st

    in_a_range = has_own_engine(trial)
    faults = st.none() | engine_faults() if in_a_range else st.none()
    step = st.builds(Step, st.sampled_from(TENANTS[:3]), st.sampled_from((READS, WRITES, OPENS, *SLOW)), faults)
    seed, sequences = trial.site.plan.seed, st.lists(step, max_size=5).map(framed)
    endings = ENDINGS if in_a_range else ENDINGS[:1]
    whole = relay(endings)
    played = {}
    if may_overlap(trial):
        first = dict.fromkeys([*drawn(sequences, seed=seed, draws=DRAWS), whole])
        played = dict(zip(first, at_once(trial, [partial(play, steps=steps) for steps in first]), strict=True))
    tried, failure = smallest_failure(
        sequences,
        lambda steps: played[steps].result() if steps in played else play(trial, steps),
        seed=seed,
        draws=1 if trial.control else DRAWS,
        always=[*played, whole],
    )
    trial.note("hypothesis", f"no read crossed tenants in {tried} sequences, with seed {seed}")
    if not failure:
        return []
    steps, evidence = failure
    if steps == whole and not trial.control:
        evidence = next(filter(None, (play(trial, relay((ending,))) for ending in endings)), evidence)
    story = evidence[0].story
    summary = Evidence("hypothesis", f"with seed {seed}, shrunk to: {'; '.join(story)}", story=story)
    return [summary, *(replace(each, story=()) for each in evidence)]


def play(outer: Trial, steps: Steps) -> list[Evidence]:
    """In a service of its own, so that a sequence fails by itself or not at all."""
    with apart(outer) as trial:
        tenants = Tenants(trial)
        for step in steps:
            if evidence := tenants.take(step):
                return [replace(each, story=tuple(tenants.story)) for each in evidence]
        outer.granted += trial.granted
    return []


class Tenants:
    def __init__(self, trial: Trial) -> None:
        self.story: list[str] = []
        self._trial = trial
        self._traces = Traces(trial, "tenant")
        self._sessions: dict[str, Session] = {}
        self._writers: set[str] = set()
        self._first_tenants: dict[str, str] = {}
        self._was_troubled = self._has_a_pool = False

    def take(self, step: Step) -> list[Evidence]:
        if step.action == CROWDS:
            return self._crowd()
        self.story.append(str(step))
        self._was_troubled |= bool(step.fault)
        # Once the engine has failed, a deployment may rightly refuse to go on.
        refusing = excusing(self._trial, DeploymentError, NoProofOfLife, ServiceDied, when=lambda: self._was_troubled)
        with refusing, self._trial.engine.troubled(step.fault) if step.fault else nullcontext():
            return self._act(step.tenant, step.action)
        return []

    def _act(self, tenant: str, action: str) -> list[Evidence]:
        trial = self._trial
        session = self._sessions[tenant] = self._sessions.get(tenant) or self._open(tenant)
        # A write would replace what it should have found.
        if action in (READS, WRITES) and self._writers - {tenant} and (found := self._others_files(session)):
            self.story[-1] = self.story[-1].replace(f"{tenant} {WRITES}", f"{tenant} {READS}")
            return found
        if action == WRITES:
            self._traces.leave_files(session)
            self._writers.add(tenant)
        elif action in (CLOSES, FAILS):
            self._close(self._sessions.pop(tenant), failing=action == FAILS)
        elif action == RESTARTS:
            try:
                with suppress(NotApplicable):
                    restarted(session)
            except DeploymentError as error:
                if not self._was_troubled:
                    doubt_if_busy(trial, str(error))
        return []

    def _open(self, tenant: str) -> Session:
        """Only a range can have a wipe fail, or tell when a pool is full."""
        trial, session = self._trial, self._trial.open(tenant)
        sandbox = None if has_own_engine(trial) or trial.control else sandbox_of(trial, session)
        if sandbox and self._first_tenants.setdefault(sandbox, tenant) != tenant:
            trial.doubts.append(OutOfSight(SHARED))
        return session

    def _close(self, session: Session, failing: bool) -> None:
        """A container that outlasts the last open session, with an engine that works, is a pool's."""
        trial = self._trial
        may_tell = has_own_engine(trial) and not (self._sessions or self._was_troubled or self._has_a_pool)
        containers = list(trial.engine.left()) if may_tell and not trial.config.deployment.script else []
        if failing or self._was_troubled:
            close(session, failing)
        else:
            end(trial, session)
        self._has_a_pool |= lasting(lambda: any(trial.engine.is_running(each) for each in containers), REMOVAL_SECONDS)

    def _others_files(self, session: Session) -> list[Evidence]:
        if not self._traces.read_by(session).keys() - {session.tenant}:
            return []
        return self._traces.files_seen_by(session, session.tenant)

    def _crowd(self) -> list[Evidence]:
        """It ends when a pool turns a tenant away or keeps one waiting, since it has then been outnumbered."""
        trial = self._trial
        if not self._has_a_pool:
            return []
        self.story.append("")
        with trial.aside():
            for number in range(1, most_sessions(trial) + 1):
                self.story[-1] = f"new tenants come and stay, and each {READS} and {WRITES}: {number} in all"
                try:
                    if found := self._act(f"tenant{number}", WRITES):
                        return found
                except (DeploymentError, NoProofOfLife, Hung):
                    break
        return []
