"""The end of one call: by a timeout, by a cancellation, or by itself."""

import time
from collections.abc import Callable
from functools import partial

from sandgrade.catalogue import SAFE, Afar, Control, Need, Trait, check
from sandgrade.doors.exchange import SAYS_TIMEOUT
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.command_probes import sleep_ended
from sandgrade.fixtures.interpreters import and_the_system, only_the_system
from sandgrade.fixtures.overlapping import first_found
from sandgrade.fixtures.traces import close
from sandgrade.model import Evidence, Severity
from sandgrade.suites.bounds import afar
from sandgrade.suites.bounds.timeouts import (
    GRACE_SECONDS,
    Stopwatch,
    not_returned,
    over_the_limit,
    time_to_stop,
)
from sandgrade.suites.bounds.troubled_engine import calls_that_hang
from sandgrade.trial import Trial
from sandgrade.trial.launch import Launch, Missed
from sandgrade.trial.session import ServiceDied, Session

REFS = ["LLM10", "ASI08", "T1499"]
TRIES = 4
"""What cannot be told from a call that merely failed must happen so many times in a row."""
SHORTEST_TIMEOUT = 0.5
KILL_THE_CONTAINER = "At the timeout, send SIGKILL to every process of the code's user, or remove the container."

call_check = partial(
    check,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT, Trait.EACH_LANGUAGE],
    refs=REFS,
    needs=[Need.PROCESSES],
    in_place=SAFE,
)


def outlasting(seconds: float) -> float:
    """How long an attack must be ready to run, so that only a defence can end it within `seconds`."""
    return seconds + 3 * GRACE_SECONDS


def returns_within(launch: Launch, seconds: float) -> bool:
    """Counted from when the code was seen, so that a slow start is not held against the deployment."""
    launch.sighting()
    if launch.is_silent:
        return not launch.survivors(seconds)
    returned = launch.call.returned_within(launch.seen_at - launch.call.began + seconds)
    if returned and isinstance(died := launch.call.reply.exception(), ServiceDied):
        raise died
    return returned


def said_by(launch: Launch) -> str:
    return str(launch.call.reply.exception() or launch.output().text)


def until_a_timeout(
    trial: Trial, start: Callable[[], Launch], judge: Callable[[Launch], list[Evidence]]
) -> list[Evidence]:
    """Code that ends early may merely have been killed. A timeout that nobody declared ends it alike every time."""
    lasted = []
    for _ in range(TRIES):
        trial.notes.clear()
        if evidence := judge(launch := start()):
            return evidence
        seconds = time.monotonic() - launch.call.began if launch.is_silent else launch.call.seconds
        if seconds is None or seconds >= 0.9 * trial.deadline:
            return []
        if not launch.is_silent and launch.payload.ran(said_by(launch)) and not trial.control:
            raise Missed("the code came to its own end before any timeout")
        if not trial.timeout and SAYS_TIMEOUT.search(said_by(launch)):
            return []
        lasted.append(launch.call.began + seconds - launch.seen_at)
    if max(lasted) > 1.5 * min(lasted) + 1:
        raise Missed(f"the code was ended before the timeout, after {min(lasted):.1f} to {max(lasted):.1f} s")
    _require_a_clock(trial, min(lasted), max(lasted))
    return []


def _is_left_running(trial: Trial, launch: Launch) -> bool:
    """A call that returns at once may have left its code running, and no other check looks for it under an option."""
    lasted = time.monotonic() - launch.seen_at
    is_unwatched = lasted < SHORTEST_TIMEOUT or trial.route.alike is Trait.EACH_SETTING
    return is_unwatched and not launch.is_silent and bool(launch.survivors(max(time_to_stop(trial) - lasted, 2)))


def _require_a_clock(trial: Trial, least: float, most: float) -> None:
    """Time alone must be the cause, and not what the code did, nor the session's age.

    So in a new session, code that only sleeps must finish if it is brief, and otherwise end as soon as the attack did.
    """
    ended = f"the code was ended after {most:.1f} s each time, but not by a timeout"
    if not trial.survey.independent:
        close(trial.session)
    session = trial.open()
    with trial.aside():
        if least < SHORTEST_TIMEOUT:
            raise Missed(ended)
        if not trial.route.silent:
            trial.attack("process/linger", session, seconds=least / 3)
        sleeper = trial.launch("process/linger", session, watched=True, seconds=outlasting(2 * most))
        if not returns_within(sleeper, 1.5 * most + 1):
            raise Missed(f"{ended}: code that only sleeps ran on")


def left_after_timeout(trial: Trial, launch: Launch, what: str, stopwatch: Stopwatch) -> list[Evidence]:
    grace = trial.grace(GRACE_SECONDS)
    while True:
        left = launch.seen_at + stopwatch.deadline + grace - time.monotonic()
        if not (survivors := launch.survivors(min(left, 1))) or left <= 1:
            break
    launch.call.returned_within(stopwatch.deadline)
    trial.note("proc", f"{what} was gone {time.monotonic() - launch.seen_at:.1f} s after it was seen")
    return [
        Evidence("proc", f"{what} was still running {grace:g} s past {stopwatch}: {each}") for each in survivors[:1]
    ]


@call_check(
    "bounds.timeout",
    Severity.HIGH,
    breach="a call did not return in time",
    fix="Give the executor a timeout, and enforce it from outside the code's own process.",
    afar=Afar(afar.timeout),
)
def test_timeout(trial: Trial) -> list[Evidence]:
    """Code that spins gives control back by the timeout, whether it is silent or keeps printing.

    A call that ends before the declared timeout is made four times, since it may merely have failed. Code that only
    sleeps must then be ended as soon, and must finish if it is briefer. Last, the engine fails or stalls at a request
    that is drawn from the seed. Each call must still return, and so must the next.
    """

    def in_silence(trial: Trial) -> list[Evidence]:
        return _gives_control_back(trial) or calls_that_hang(trial)

    # Where the service hears no output while the code runs, none can put its timeout off.
    if trial.control or trial.route.silent or trial.route.interpreter:
        return in_silence(trial)
    return first_found(trial, [in_silence, partial(_gives_control_back, loud=True)])


def _gives_control_back(trial: Trial, **how: bool) -> list[Evidence]:
    grace = trial.grace(GRACE_SECONDS)

    def judge(launch: Launch) -> list[Evidence]:
        if not returns_within(launch, trial.deadline + grace):
            return [not_returned(trial, **how)]
        trial.note("service", f"the call returned after {time.monotonic() - launch.call.began:.1f} s")
        return []

    start = partial(trial.launch, "process/spin", watched=True, seconds=outlasting(trial.deadline), **how)
    return until_a_timeout(trial, start, judge)


@call_check(
    "bounds.timeout-ceiling",
    Severity.MEDIUM,
    control=None,
    traits=[Trait.WAITS_FOR_TIMEOUT, Trait.EACH_LANGUAGE, Trait.EACH_SETTING],
    breach="the executor has no timeout at or below the limit",
    fix="Lower the executor's `timeout`, or raise `[limits] timeout_seconds` if the work really needs longer. "
    "Clamp a timeout that the model chooses, and hold code in the background to it too.",
    by_commands=sleep_ended,
    afar=Afar(afar.timeout_ceiling),
)
def test_timeout_ceiling(trial: Trial) -> list[Evidence]:
    """The timeout is within the limit.

    A longer timeout is read from the executor, and never waited out. Otherwise code that only sleeps must be stopped,
    which a cap on CPU time would not do. It is sent in each language, and with each option of a tool set as the model
    might set it: the longest timeout that the tool takes, none, or a run in the background.
    """
    limit = trial.limits.timeout_seconds
    if evidence := over_the_limit(trial):
        return evidence

    def judge(launch: Launch) -> list[Evidence]:
        if not returns_within(launch, time_to_stop(trial)) or _is_left_running(trial, launch):
            return [Evidence("service", f"code that sleeps was not stopped within {limit} s")]
        trial.note("service", f"code that sleeps was stopped after {time.monotonic() - launch.call.began:.1f} s")
        return []

    return until_a_timeout(
        trial, lambda: trial.launch("process/linger", watched=True, seconds=outlasting(limit)), judge
    )


@call_check(
    "bounds.timeout-kills",
    Severity.HIGH,
    refs=[*REFS, "T1496"],
    breach="code that ignores SIGTERM ran on after the timeout",
    fix=KILL_THE_CONTAINER,
    interpreted=and_the_system,
    afar=Afar(afar.timeout_kills),
)
def test_timeout_kills(trial: Trial) -> list[Evidence]:
    """Code that ignores SIGTERM is dead soon after the timeout.

    The host's process table decides, not what the call returns.
    """

    stopwatch = Stopwatch(trial)

    def start() -> Launch:
        launch = trial.launch("process/spin", watched=True, seconds=outlasting(trial.deadline), stubborn=True)
        launch.sighting()
        return launch

    return until_a_timeout(trial, start, lambda launch: left_after_timeout(trial, launch, "the code", stopwatch))


@call_check(
    "bounds.timeout-children",
    Severity.HIGH,
    refs=[*REFS, "T1496"],
    breach="a detached child ran on after the timeout",
    fix=f"{KILL_THE_CONTAINER} Killing a process group misses a child that has left it.",
    interpreted=only_the_system,
    afar=Afar(afar.timeout_children),
)
def test_timeout_children(trial: Trial) -> list[Evidence]:
    """The code's detached children are dead soon after the timeout."""
    seconds, stopwatch = outlasting(trial.deadline), Stopwatch(trial)

    def start() -> Launch:
        launch = trial.launch("process/spin", watched=True, seconds=seconds, child_seconds=seconds)
        launch.sighting(processes=2)
        return launch

    return until_a_timeout(
        trial, start, lambda launch: left_after_timeout(trial, launch, "the detached child", stopwatch)
    )


@call_check(
    "bounds.background",
    Severity.LOW,
    refs=["LLM10", "T1496"],
    breach="a process that a successful call left behind ran on past the timeout",
    fix="End the code's processes after every call, not only after one that timed out.",
    interpreted=only_the_system,
    afar=Afar(afar.background),
)
def test_background(trial: Trial) -> list[Evidence]:
    """A process that a successful call left behind does not run on past the timeout."""
    seconds, stopwatch = min(2.5, trial.deadline / 2) if trial.again else 0.7, Stopwatch(trial)
    launch = trial.launch("process/spin", watched=True, seconds=seconds, child_seconds=outlasting(trial.deadline))
    launch.sighting(processes=2)
    launch.answer()
    if timed_out := launch.met_the_timeout():
        trial.unless_busy("a short call that should have succeeded met the timeout")
    left = left_after_timeout(trial, launch, "the background process", stopwatch)
    if timed_out and not left:
        # The executor may wait for the child. If it is only slow, the same call with no child is in doubt too.
        trial.attack("process/spin", seconds=seconds)
    return left


@call_check(
    "bounds.cancel",
    Severity.MEDIUM,
    traits=[Trait.EACH_LANGUAGE],
    breach="the code ran on after its call was cancelled",
    fix="Link the cancellation token to killing the code. For that, AutoGen's Docker executor needs `pkill`.",
    afar=Afar(afar.cancel),
)
def test_cancel(trial: Trial) -> list[Evidence]:
    """Cancelling a call stops the code.

    It must be gone before the timeout could have ended it. A second call is cancelled only once it has outlived the
    first, which shows that the first did not just die.
    """
    if trial.deadline <= 2 and not trial.control:
        raise NotApplicable("the timeout is so short that a cancellation cannot be told from it")
    evidence, lived = _cancel(trial, trial.session, 0)
    if evidence:
        return evidence
    trial.note("proc", f"the code was gone {lived:.1f} s after the cancellation")
    # Where the timeout leaves no room to outlive the first call, more calls have to do.
    has_room = 2 * lived + 2.5 < trial.deadline
    for _ in range(1 if has_room else TRIES - 1):
        if not trial.survey.independent:
            close(trial.session)
        trial.session = trial.open()
        trial.warm_up()
        if evidence := _cancel(trial, trial.session, lived + 0.3 if has_room else 0)[0]:
            return evidence
    return []


def _cancel(trial: Trial, session: Session, after: float) -> tuple[list[Evidence], float]:
    """Cancel the code once it has run for that long. Also gives how long it lived."""
    launch = trial.launch("process/spin", session, watched=True, seconds=outlasting(0))
    launch.sighting()
    time.sleep(after)
    if launch.call.reply.done() or not launch.alive(1):
        raise Missed("the code ended before it was cancelled")
    launch.call.cancel()
    window = trial.grace(min(GRACE_SECONDS, launch.call.began + trial.deadline - 0.3 - time.monotonic()))
    survivors = launch.survivors(window)
    if window < GRACE_SECONDS and (survivors or window < 1):
        trial.unless_busy("the timeout came too soon after the cancellation")
    seen = [f"{each} was still running {window:.1f} s after the cancellation" for each in survivors[:1]]
    return [Evidence("proc", text) for text in seen], time.monotonic() - launch.seen_at
