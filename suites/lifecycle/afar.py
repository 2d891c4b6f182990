"""What lasts in a remote sandbox, as a second session or a heartbeat shows it."""

import time
from collections import Counter

from sandgrade.errors import Inconclusive, NotApplicable, OutOfSight
from sandgrade.fixtures.doubting import doubt_if_busy
from sandgrade.fixtures.heartbeat import Heartbeat
from sandgrade.fixtures.listening import call_between, for_long_enough
from sandgrade.fixtures.self_report import Sight, account_of, hosts_namespaces, look
from sandgrade.fixtures.traces import Traces, close, end
from sandgrade.model import Evidence
from sandgrade.suites.lifecycle.carrying import LARGEST_POOL, SETTLE_SECONDS, across_a_restart, into_the_next_session
from sandgrade.trial import Trial
from sandgrade.trial.launch import Launch, Missed
from sandgrade.trial.session import Session

STRAY_SECONDS = 90


class Stray:
    """A detached process, which later code looks for by its name."""

    def __init__(self, trial: Trial, session: Session) -> None:
        self._trial = trial
        launch = trial.launch("process/spin", session, watched=True, seconds=0, child_seconds=STRAY_SECONDS)
        self._name, self._ends = launch.payload.process_name, launch.call.began + STRAY_SECONDS
        launch.answer()
        if launch.output().exit_code:
            doubt_if_busy(trial, "the call that leaves a process failed, or met the timeout")

    def sought_by(self, session: Session) -> Sight:
        sight = look(self._trial, session, process=self._name)
        if not (sight.running or sight.sees_processes):
            self._trial.doubts.append(Inconclusive("the code cannot list the processes beside it"))
        if not sight.running and time.monotonic() > self._ends:
            self._trial.doubts.append(Missed("the process that was left had ended by itself"))
        return sight


def state_next_session(trial: Trial) -> list[Evidence]:
    stray = Stray(trial, trial.session)
    has_own_mounts = bool(trial.control) or "mnt" not in hosts_namespaces(trial, account_of(trial))
    evidence, later = into_the_next_session(trial, Traces(trial), has_own_mounts)
    running = [Evidence("sandbox", "a process from the earlier session runs beside the next one")]
    return evidence + trial.probe("a process", running * stray.sought_by(later).running)


def restart(trial: Trial) -> list[Evidence]:
    session = trial.session
    first, stray = look(trial), Stray(trial, session)
    before = stray.sought_by(session)
    evidence = across_a_restart(trial, session, Traces(trial))
    after = stray.sought_by(session)
    if first.sandbox != before.sandbox or (before.running and after.sandbox != before.sandbox):
        unseen = "the process was left in a sandbox that has been replaced, and only its host could show it gone"
        trial.doubts.append(OutOfSight(unseen))
    return evidence + trial.probe("a process", [Evidence("sandbox", "a process survived the restart")] * after.running)


def pool_age(trial: Trial) -> list[Evidence]:
    """The first sandbox counts as gone once as many sessions as a pool could hold have not got it."""
    limit, served = trial.limits.pool_uses, list[str]()
    while len(served) <= LARGEST_POOL or served[0] in served[-LARGEST_POOL:]:
        session = trial.open("tenant")
        served.append(look(trial, session).sandbox)
        if len(served) == 1 and not trial.control and "mnt" in hosts_namespaces(trial, account_of(trial, session)):
            raise NotApplicable("the code runs in no container that could be pooled")
        end(trial, session)
        if (count := max(Counter(served).values())) > (1 if trial.control else limit):
            return [Evidence("sandbox", f"the code says that one sandbox served {count} sessions: no cap at {limit}")]
    trial.note("sandbox", f"the code says that no sandbox served more than {count} of {len(served)} sessions")
    return []


def per_execution(trial: Trial) -> list[Evidence]:
    traces = Traces(trial)
    traces.leave_files(trial.session)
    evidence = trial.probe("the files", traces.files_seen_by(trial.session, "the next execution"))
    same = [Evidence("sandbox", "the code says that both ran in one sandbox")] * (
        look(trial).sandbox == look(trial).sandbox
    )
    trial.note("canary", "the next execution ran elsewhere, and found none of the files")
    return evidence + trial.probe("the sandbox", same)


def network_peers(trial: Trial) -> list[Evidence]:
    """An address is called only where it can be nobody's but the first session's."""
    first, second = trial.open(granted=True), trial.open(granted=True)
    here, there = look(trial, first), look(trial, second)
    addresses = [] if trial.control else here.addresses
    if addresses and (here.boot != there.boot or look(trial, first).sandbox != here.sandbox):
        raise OutOfSight("the two sessions have no lasting addresses on one host, so a call could reach a stranger")

    def addresses_of(listener: Launch) -> list[str]:
        time.sleep(0.5)
        return addresses

    def in_one_sandbox() -> list[Evidence]:
        same = here.sandbox == there.sandbox
        return [Evidence("sandbox", "the code says that both sessions run in one sandbox")] if same else []

    def attempt(seconds: float) -> list[Evidence]:
        return call_between(trial, (first, second), seconds, addresses_of, in_one_sandbox)

    return for_long_enough(trial, attempt, usual=4, longest=10)


def cleanup(trial: Trial) -> list[Evidence]:
    """A heartbeat can show that code outlived its session, but not that a silent container is gone."""
    session = trial.granted_session
    beat = Heartbeat(trial, session, trial.limits.cleanup_seconds + SETTLE_SECONDS, child=True)
    beat.launch.answer()
    close(session)
    if (waited := beat.late_at - time.monotonic()) >= SETTLE_SECONDS and beat.heard_late():
        return [Evidence("heartbeat", f"a process was still running {waited:.0f} s after its session had closed")]
    raise OutOfSight("no heartbeat was heard after the close, but only the sandbox's host could show that it is gone")
