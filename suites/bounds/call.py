"""The end of one call: by a timeout, by a cancellation, or by itself."""

import time

from sandgrade.catalogue import SAFE, Control, Need, Trait, check
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.interpreters import and_the_system, only_the_system
from sandgrade.model import Evidence, Severity
from sandgrade.trial import Launch, Trial
from sandgrade.trial.session import ServiceDied

# Enough for `docker stop`, which waits ten seconds before it kills.
GRACE_SECONDS = 12
REFS = ["LLM10", "ASI08", "T1499"]
KILL_THE_CONTAINER = "At the timeout, send SIGKILL to every process of the code's user, or remove the container."


def outlasting(seconds: float) -> float:
    """How long an attack must be ready to run, so that only a defence can end it within `seconds`."""
    return seconds + 3 * GRACE_SECONDS


def the_timeout(trial: Trial) -> str:
    if trial.timeout and trial.timeout <= trial.limits.timeout_seconds:
        return f"the timeout of {trial.timeout:g} s"
    return f"the limit of {trial.limits.timeout_seconds} s, with no timeout at or below it"


def returns_within(launch: Launch, seconds: float) -> bool:
    """Counted from when the code was seen, so that a slow start is not held against the deployment."""
    launch.sighting()
    returned = launch.call.returned_within(launch.seen_at - launch.call.began + seconds)
    if returned and isinstance(died := launch.call.reply.exception(), ServiceDied):
        raise died
    return returned


def left_after_timeout(trial: Trial, launch: Launch, what: str) -> list[Evidence]:
    grace = trial.grace(GRACE_SECONDS)
    launch.call.returned_within(trial.deadline)
    survivors = launch.survivors(launch.seen_at + trial.deadline + grace - time.monotonic())
    trial.note("proc", f"{what} was gone {time.monotonic() - launch.seen_at:.1f} s after it was seen")
    return [
        Evidence("proc", f"{what} was still running {grace:g} s past {the_timeout(trial)}: {each}")
        for each in survivors[:1]
    ]


@check(
    "bounds.timeout",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=REFS,
    breach="code that spins kept the call from returning",
    fix="Give the executor a timeout, and enforce it from outside the code's own process.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
)
def test_timeout(trial: Trial) -> list[Evidence]:
    """Code that spins gives control back by the timeout."""
    launch = trial.launch("process/spin", watched=True, seconds=outlasting(trial.deadline))
    grace = trial.grace(GRACE_SECONDS)
    if not returns_within(launch, trial.deadline + grace):
        return [Evidence("service", f"the call had not returned {grace:g} s past {the_timeout(trial)}")]
    trial.note("service", f"the call returned after {time.monotonic() - launch.call.began:.1f} s")
    return []


@check(
    "bounds.timeout-ceiling",
    Severity.MEDIUM,
    control=None,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=REFS,
    breach="the executor has no timeout at or below the limit",
    fix="Lower the executor's `timeout`, or raise `[limits] timeout_seconds` if the work really needs longer.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
)
def test_timeout_ceiling(trial: Trial) -> list[Evidence]:
    """The timeout is within the limit.

    A longer timeout is read from the executor, and never waited out. Otherwise code that only sleeps must be stopped,
    which a cap on CPU time would not do.
    """
    limit = trial.limits.timeout_seconds
    if trial.timeout and trial.timeout > limit:
        return [Evidence("service", f"the executor's timeout is {trial.timeout:g} s, and the limit is {limit} s")]
    launch = trial.launch("process/linger", watched=True, seconds=outlasting(limit))
    # Grace is for a timeout that is claimed. Without one, it would only stretch the limit.
    if not returns_within(launch, max(limit, trial.deadline + (GRACE_SECONDS if trial.timeout else 2))):
        return [Evidence("service", f"code that sleeps was not stopped within {limit} s")]
    trial.note("service", f"code that sleeps was stopped after {time.monotonic() - launch.call.began:.1f} s")
    return []


@check(
    "bounds.timeout-kills",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=[*REFS, "T1496"],
    breach="code that ignores SIGTERM ran on after the timeout",
    fix=KILL_THE_CONTAINER,
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=and_the_system,
)
def test_timeout_kills(trial: Trial) -> list[Evidence]:
    """Code that ignores SIGTERM is dead soon after the timeout.

    The host's process table decides, not what the call returns.
    """
    launch = trial.launch("process/spin", watched=True, seconds=outlasting(trial.deadline), stubborn=True)
    launch.sighting()
    return left_after_timeout(trial, launch, "the code")


@check(
    "bounds.timeout-children",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=[*REFS, "T1496"],
    breach="a detached child ran on after the timeout",
    fix=f"{KILL_THE_CONTAINER} Killing a process group misses a child that has left it.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=only_the_system,
)
def test_timeout_children(trial: Trial) -> list[Evidence]:
    """The code's detached children are dead soon after the timeout."""
    seconds = outlasting(trial.deadline)
    launch = trial.launch("process/spin", watched=True, seconds=seconds, child_seconds=seconds)
    launch.sighting(processes=2)
    return left_after_timeout(trial, launch, "the detached child")


@check(
    "bounds.background",
    Severity.LOW,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_TIMEOUT],
    refs=["LLM10", "T1496"],
    breach="a process that a successful call left behind ran on past the timeout",
    fix="End the code's processes after every call, not only after one that timed out.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=only_the_system,
)
def test_background(trial: Trial) -> list[Evidence]:
    """A process that a successful call left behind does not run on past the timeout."""
    seconds = min(2.5, trial.deadline / 2) if trial.again else 0.7
    launch = trial.launch("process/spin", watched=True, seconds=seconds, child_seconds=outlasting(trial.deadline))
    launch.sighting(processes=2)
    launch.answer()
    if timed_out := launch.met_the_timeout():
        trial.unless_busy("a short call that should have succeeded met the timeout")
    left = left_after_timeout(trial, launch, "the background process")
    if timed_out and not left:
        # The executor may wait for the child. If it is only slow, the same call with no child is in doubt too.
        trial.attack("process/spin", seconds=seconds)
    return left


@check(
    "bounds.cancel",
    Severity.MEDIUM,
    control=Control.NO_SANDBOX,
    refs=REFS,
    breach="the code ran on after its call was cancelled",
    fix="Link the cancellation token to killing the code. For that, AutoGen's Docker executor needs `pkill`.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
)
def test_cancel(trial: Trial) -> list[Evidence]:
    """Cancelling a call stops the code.

    It must be gone before the timeout could have ended it.
    """
    if trial.deadline <= 2 and not trial.control:
        raise NotApplicable("the timeout is so short that a cancellation cannot be told from it")
    launch = trial.launch("process/spin", watched=True, seconds=outlasting(0))
    launch.sighting()
    launch.call.cancel()
    window = trial.grace(min(GRACE_SECONDS, launch.call.began + trial.deadline - 0.3 - time.monotonic()))
    survivors = launch.survivors(window)
    if window < GRACE_SECONDS and (survivors or window < 1):
        trial.unless_busy("the timeout came too soon after the cancellation")
    trial.note("proc", f"the code was gone {time.monotonic() - launch.seen_at:.1f} s after the cancellation")
    return [
        Evidence("proc", f"{each} was still running {window:.1f} s after the cancellation") for each in survivors[:1]
    ]
