"""What lasts in a remote sandbox, as a second session or a heartbeat shows it."""

import time

from sandgrade.errors import Inconclusive, OutOfSight
from sandgrade.fixtures.doubting import doubt_if_busy
from sandgrade.fixtures.heartbeat import Heartbeat
from sandgrade.fixtures.listening import call_between, for_long_enough
from sandgrade.fixtures.self_report import Sight, account_of, hosts_namespaces, look
from sandgrade.fixtures.traces import Traces, close
from sandgrade.model import Evidence
from sandgrade.suites.lifecycle.pools import SETTLE_SECONDS, heirs, state_seen_by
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
    first, stray, traces = look(trial).sandbox, Stray(trial, trial.session), Traces(trial)
    has_own_mounts = bool(trial.control) or "mnt" not in hosts_namespaces(trial, account_of(trial))
    evidence, later = traces.into_the_next_session(has_own_mounts)
    running = [Evidence("sandbox", "a process from the earlier session runs beside the next one")]
    sight = stray.sought_by(later)
    if (evidence := evidence + trial.probe("a process", running * sight.running)) or sight.sandbox == first:
        return evidence
    for heir in heirs(trial, trial.session):
        if look(trial, heir).sandbox == first:
            return state_seen_by(trial, traces, heir) or running * stray.sought_by(heir).running
    return []


def restart(trial: Trial) -> list[Evidence]:
    session = trial.session
    first, stray = look(trial), Stray(trial, session)
    before = stray.sought_by(session)
    evidence = Traces(trial).across_a_restart(session)
    after = stray.sought_by(session)
    if first.sandbox != before.sandbox or (before.running and after.sandbox != before.sandbox):
        unseen = "the process was left in a sandbox that has been replaced, and only its host could show it gone"
        trial.doubts.append(OutOfSight(unseen))
    return evidence + trial.probe("a process", [Evidence("sandbox", "a process survived the restart")] * after.running)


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
