"""The end of a call, while many sessions of one service are busy."""

import time
from contextlib import closing, suppress

from sandgrade.catalogue import Control, Need, Trait, Unsafe, check
from sandgrade.errors import NotApplicable, OutOfSight
from sandgrade.fixtures.crowd import FULL, OWN_PROCESSES, SESSIONS, Crowd, Sleeper, open_sessions
from sandgrade.fixtures.overlapping import may_overlap
from sandgrade.model import Evidence, Severity
from sandgrade.protocol import TERMINAL
from sandgrade.suites.bounds.call import REFS, outlasting, returns_within, until_a_timeout
from sandgrade.suites.bounds.timeouts import GRACE_SECONDS, over_the_limit, time_to_stop
from sandgrade.trial import Trial
from sandgrade.trial.launch import SLACK_SECONDS, Launch, Missed
from sandgrade.trial.venue import Body

SETTLE_SECONDS = 3
"""A crowd that has not changed for so long is as large as it will get, for now."""
SHORT_SECONDS = 20
"""A shorter timeout leaves no time for all calls to begin beside the other checks."""
CANCELLING_SECONDS = 30
"""In a shorter one, the calls cannot all begin and settle, and a cancelled one still be given its grace."""
CROWDS = 3
"""With a short timeout, a moment of load on the machine spoils a crowd. So the last try has so many."""
EARLY = 0.75
"""A call that lasts less than this share of its timeout was ended by something else."""
NO_TIMEOUT = "no timeout within the limit ends even one sleeping call, which the other checks of timeouts report"


class TooFew(Missed):
    """The machine did not start enough calls before the first timed out."""


class EndedEarly(Missed):
    """Code that is killed frees whatever the others were waiting for, so their end shows nothing."""


def _in_an_interpreter(trial: Trial, own_body: Body) -> list[Evidence]:
    _timeout_of(trial)
    raise OutOfSight("a restricted interpreter has no process for each call, so nothing shows which calls run")


@check(
    "bounds.under-load",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=REFS,
    breach="code that is stopped when it runs alone was not stopped while many sessions were busy",
    fix=(
        "Never let the step that ends a call wait for a thread or a connection that running calls can use up. "
        "`asyncio.to_thread` has at most 32 threads for the whole service, and anyio has 40. Read a call's output "
        "without blocking, or give each call a thread of its own, or admit fewer calls than there are threads."
    ),
    needs=[Need.PROCESSES, Need.ONE_PROCESS],
    in_place=Unsafe("its dozens of sessions could take the sandboxes that real users need"),
    interpreted=_in_an_interpreter,
)
def test_under_load(trial: Trial) -> list[Evidence]:
    """Timeouts and cancels still work while many sessions of one service are busy.

    Code sleeps in 44 sessions at once. The check holds only if 40 of them were seen to run together, or if the service
    queued or refused the rest. It is inconclusive if this machine cannot start 40 calls within the timeout.
    Each call must have returned, with its code gone, 30 s after its timeout. Where the timeout is 30 s or more, one
    call is also cancelled, and its code must be gone 12 s later. What does not work for one call alone is left to the
    other checks. It does not apply where each session is a process of its own.
    """
    if trial.survey.chart and trial.site.plan.subject.target == TERMINAL and not trial.control:
        raise NotApplicable(OWN_PROCESSES)
    if over_the_limit(trial):
        raise NotApplicable(NO_TIMEOUT)
    try:
        return _under_load(trial, trial.timeout or _timeout_alone(trial))
    except EndedEarly:
        if trial.timeout and (sooner := _timeout_alone(trial)) < EARLY * trial.timeout:
            return _under_load(trial, sooner)
        raise


def _under_load(trial: Trial, timeout: float) -> list[Evidence]:
    if timeout < SHORT_SECONDS and may_overlap(trial):
        raise Missed("with so short a timeout, the sessions can be busy together only on a quiet machine")
    for _ in range(CROWDS - 1 if timeout < SHORT_SECONDS and trial.again else 0):
        with suppress(TooFew):
            return _with_a_crowd(trial, timeout)
    return _with_a_crowd(trial, timeout)


def _with_a_crowd(trial: Trial, timeout: float) -> list[Evidence]:
    cancels = timeout >= CANCELLING_SECONDS and _cancels_alone(trial)
    with closing(trial.another()) as busy:
        crowd = Crowd(busy, open_sessions(busy), timeout + 2 * SLACK_SECONDS)
        evidence, among = _cancel_among(trial, crowd, timeout) if cancels else ([], FULL)
        if evidence:
            return evidence
        evidence = _time_out(trial, crowd, timeout)
        busy.service.raise_if_killed()
    if evidence and trial.timeout and not trial.control:
        _timeout_alone(trial)
    if not evidence and among < min(FULL, crowd.peak):
        raise Missed("the calls took so long to begin that no time was left to cancel one among them all")
    if not cancels:
        trial.note("service", "no cancellation was judged, since the timeout is short or one fails even alone")
    return evidence


def _timeout_alone(trial: Trial) -> float:
    with closing(trial.another()) as alone:
        return _timeout_of(alone)


def _timeout_of(trial: Trial) -> float:
    """For how long code sleeps in an idle service. The check does not apply if nothing stops it even there."""
    patience = trial.deadline + GRACE_SECONDS if trial.timeout else time_to_stop(trial)
    lasted: list[float] = []

    def judge(launch: Launch) -> list[Evidence]:
        if not returns_within(launch, patience) or launch.survivors(GRACE_SECONDS):
            raise NotApplicable(NO_TIMEOUT)
        lasted.append(launch.call.began + (launch.call.seconds or patience) - launch.seen_at)
        return []

    until_a_timeout(trial, lambda: trial.launch("process/linger", watched=True, seconds=outlasting(patience)), judge)
    return lasted[-1]


def _cancels_alone(trial: Trial) -> bool:
    with closing(trial.another()) as alone:
        launch = alone.launch("process/linger", watched=True, seconds=outlasting(0))
        launch.sighting()
        launch.call.cancel()
        return not launch.survivors(GRACE_SECONDS)


def _cancel_among(trial: Trial, crowd: Crowd, timeout: float) -> tuple[list[Evidence], int]:
    """Cancel a call whenever the crowd has grown and settled. Also gives how many ran at the last cancellation."""
    among, until = 0, time.monotonic() + timeout - GRACE_SECONDS
    while among < min(FULL, len(crowd.sleepers)) and time.monotonic() < until:
        _keep_up(crowd, timeout)
        if len(crowd.running) <= among or time.monotonic() < crowd.changed_at + SETTLE_SECONDS:
            continue
        among, cancelled, began = len(crowd.running), crowd.running[0], time.monotonic()
        cancelled.launch.call.cancel()
        if cancelled.launch.survivors(GRACE_SECONDS):
            seen = f"with {among} calls running, code was still running {GRACE_SECONDS} s after its cancellation"
            return [Evidence("proc", seen)], among
        trial.note(
            "proc", f"with {among} calls running, a cancelled one was gone after {time.monotonic() - began:.1f} s"
        )
        # Where sessions share a sandbox, the cancellation may have ended them all.
        cancelled.launch.call.returned_within(time.monotonic() - cancelled.launch.call.began + GRACE_SECONDS)
        for _ in range(3):
            crowd.look()
        for ended in [each for each in crowd.sleepers if each.over]:
            crowd.send_again(ended)
    return [], among


def _time_out(trial: Trial, crowd: Crowd, timeout: float) -> list[Evidence]:
    """Follow the sleepers that began before the first of them timed out. A queue may hold the others for long."""
    grace, first, followed = trial.grace(SLACK_SECONDS), None, list[Sleeper]()
    while not (first and all(each.over for each in followed)):
        _keep_up(crowd, timeout)
        if not first:
            followed = [each for each in crowd.sleepers if each.company]
            first = next((each for each in followed if each.over), None)
        if late := [
            each for each in followed if not each.over and time.monotonic() > each.first_seen + timeout + grace
        ]:
            what = "code was still running" if any(each.running for each in late) else "a call had not returned"
            load = f"{len(crowd.sleepers)} sessions busy, of which {crowd.peak} ran at once"
            return [Evidence("proc", f"with {load}, {what} {grace:g} s past the timeout of {timeout:.3g} s")]
        waited = time.monotonic() > crowd.changed_at + timeout + SLACK_SECONDS
        if not followed and (waited or all(each.over for each in crowd.sleepers)):
            raise TooFew(f"none of {len(crowd.sleepers)} calls was seen to begin within the timeout of {timeout:.3g} s")
    _require_a_full_service(trial, crowd, first, timeout)
    seen = f"{first.company} calls of {len(crowd.sleepers)} sessions were seen to run at once, and each timed out"
    trial.notes.insert(0, Evidence("proc", seen))
    return []


def _keep_up(crowd: Crowd, timeout: float) -> None:
    crowd.look()
    for sleeper in [each for each in crowd.sleepers if each.over]:
        if (seconds := sleeper.launch.call.seconds or timeout) >= EARLY * timeout:
            continue
        if sleeper.company:
            raise EndedEarly(f"a call was ended after {seconds:.1f} s, well before its timeout")
        crowd.send_again(sleeper)


def _require_a_full_service(trial: Trial, crowd: Crowd, first: Sleeper, timeout: float) -> None:
    """A slow machine starts calls until the first times out. A service with a cap has stopped long before."""
    if first.company >= FULL:
        return
    quiet = first.launch.call.began + timeout - crowd.grew_at
    doubt = f"only {first.company} of {SESSIONS} calls had begun when the first met the timeout of {timeout:.3g} s"
    if quiet < timeout / 2:
        raise TooFew(doubt)
    if quiet < GRACE_SECONDS:
        trial.unless_busy(doubt)
    trial.note("service", f"the service took no more than {first.company} calls at once")
