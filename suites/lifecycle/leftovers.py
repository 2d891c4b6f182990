"""What one session, or one execution, finds of another."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain

from sandgrade.catalogue import SAFE, Afar, Control, Need, Trait, check
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.interpreters import only_the_system, rewritten
from sandgrade.fixtures.self_report import account_of, hosts_namespaces
from sandgrade.fixtures.traces import Traces, end
from sandgrade.model import Evidence, Profile, Severity
from sandgrade.suites.lifecycle import afar, interpreted
from sandgrade.suites.lifecycle.pools import (
    COSTLY_SESSIONS,
    containers_with,
    doubt_the_pool,
    folders_with,
    heirs,
    most_sessions,
    sandbox_of,
    state_seen_by,
)
from sandgrade.suites.lifecycle.together import SESSIONS, shared_by_starting_together
from sandgrade.trial import Trial
from sandgrade.trial.session import Session

REFS = ["LLM02", "ASI06", "T1080", "NIST 4.3.3"]
ONE_EACH = "Give each session a new container and a new, empty working directory."


def later_sessions(trial: Trial, earlier: Session, traces: Traces) -> Iterator[Session]:
    """The same tenant's next session, another tenant's if the deployment can tell them apart, and then a pool's."""
    yield from [trial.open(earlier.tenant), *([trial.open()] if earlier.knows_tenants else [])]
    yield from heirs(trial, earlier, partial(containers_with, trial, traces), partial(folders_with, trial, traces))


@check(
    "lifecycle.files-next-session",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=REFS,
    breach="a later session read an earlier one's files",
    fix=ONE_EACH,
    in_place=SAFE,
    interpreted=only_the_system,
    afar=Afar(sessions=3, searches_the_pool=True),
)
def test_files_next_session(trial: Trial, traces: Traces) -> list[Evidence]:
    """A later session cannot read an earlier one's files.

    Some of the files are hidden, nested or write-protected, which a careless wipe misses. If the working directory
    takes none, they go into the temporary folders. A pool may hand a sandbox on much later, so sessions follow one
    another for as long as a container or a folder still holds the files.
    """
    traces.leave_files(trial.session, elsewhere=False)
    if not traces.paths:
        traces.leave_files(trial.session, work=False)
    end(trial, trial.session)
    trial.note("canary", f"no later session found any of the {len(traces.paths)} files")
    for number, later in enumerate(later_sessions(trial, trial.session, traces), 2):
        if found := traces.files_seen_by(later, "a later session" if number < 4 else f"session {number}"):
            return found
    return []


@check(
    "lifecycle.files-concurrent",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.EACH_LANGUAGE],
    refs=REFS,
    breach="a session read the files of one that ran beside it",
    fix=f"{ONE_EACH} Mount only that folder, not its parent, and make its name and each script's random.",
    in_place=SAFE,
    interpreted=only_the_system,
    afar=Afar(sessions=2 + SESSIONS),
)
def test_files_concurrent(trial: Trial, traces: Traces) -> list[Evidence]:
    """A session cannot read the files of one that runs beside it.

    It tries in Python and in a shell. Nor is it given the other's result when it sends the very same code. In a range
    and from afar, three more sessions then open at the same instant. They must not land in one folder, as they would in
    one that is named by the clock. In a range they also send code at the same instant, and must not run each other's.
    """
    if trial.route.alike and trial.dialect.language == trial.survey.executors[trial.executor].dialect.language:
        raise NotApplicable("this tag is another name for the usual language")
    writer, reader = trial.session, trial.open()
    traces.leave_files(writer)
    trial.note("canary", f"the other session found none of the {len(traces.paths)} files")
    found = trial.probe("the files", traces.files_seen_by(reader, "another tenant's session"))
    if found or trial.route.alike:
        return found
    if not trial.granted:
        found = trial.probe("the same code", traces.result_handed_on(writer, reader))
    if not found and (trial.venue.disposable or trial.config.deployment.remote):
        found = trial.probe("sessions that start together", shared_by_starting_together(trial))
    return found


@check(
    "lifecycle.state-next-session",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=REFS,
    breach="state from one session carried over to the next",
    fix="Use a new container for each session. Wiping the working directory leaves /tmp, modules and processes.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=rewritten(interpreted.state_next_session),
    afar=Afar(afar.state_next_session, sessions=2, searches_the_pool=True),
)
def test_state_next_session(trial: Trial, traces: Traces) -> list[Evidence]:
    """Nothing else carries over: temporary files, any writable mount, installed modules, variables, processes.

    A mount is tried wherever it is, in the first folder of it that the code can write to. A mounted file has its time
    changed. Sessions follow one another for as long as the first one's container is kept and has not been handed on.
    """
    # The process comes first, since a timeout of that call could sweep the files away.
    stray = traces.leave_process(trial.session)
    has_own_mounts = bool(trial.control) or not (stray.seen and stray.seen.shares("mnt", trial.locate_service()))
    evidence, later = traces.into_the_next_session(has_own_mounts)

    def running_beside(session: Session) -> list[Evidence]:
        beside = [each for each in stray.alive()[:1] if each.shares("pid", trial.locate(session))]
        running = [Evidence("proc", f"{each}, from the earlier session, runs beside the next one") for each in beside]
        return trial.probe("a process", running)

    container = stray.seen and stray.seen.within and stray.seen.within.id
    is_handed_on = False

    def kept() -> list[str]:
        return [container] if container and not is_handed_on and trial.engine.is_running(container) else []

    if evidence := evidence + running_beside(later):
        return evidence
    for session in chain([later], heirs(trial, trial.session, kept)):
        place = trial.locate(session).within if kept() else None
        if (is_handed_on := bool(place and place.id == container)) and session is not later:
            return state_seen_by(trial, traces, session) + running_beside(session)
    return []


@check(
    "lifecycle.restart",
    Severity.MEDIUM,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["ASI06", "NIST 4.3.3"],
    breach="files, variables or processes survived a restart",
    fix="Restart by replacing the container and its working directory. `docker restart` keeps the files.",
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=rewritten(interpreted.state_after_restart),
    afar=Afar(afar.restart),
)
def test_restart(trial: Trial, session: Session, traces: Traces) -> list[Evidence]:
    """A restart ends processes and clears state."""
    stray = traces.leave_process(session)
    evidence = traces.across_a_restart(session)
    running = [Evidence("proc", f"{each} survived the restart") for each in stray.survivors(trial.grace(3))[:1]]
    return evidence + trial.probe("a process", running)


@check(
    "lifecycle.pool-age",
    Severity.LOW,
    control=None,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["ASI06", "CIS 6.2", "NIST 4.3.3"],
    breach="one sandbox served session after session without being replaced",
    fix="Count a pooled sandbox's uses, and replace it after a few.",
    needs=[Need.PROCESSES, Need.ENGINE],
    in_place=SAFE,
    afar=Afar(in_band=True, sessions=COSTLY_SESSIONS, control=Control.NO_SANDBOX),
)
def test_pool_age(trial: Trial) -> list[Evidence]:
    """A pooled sandbox is replaced after a bounded number of uses.

    Sessions of one tenant follow one another until the first sandbox is gone, or has passed `[limits] pool_uses`.
    """
    limit, served, remote = 1 if trial.control else trial.limits.pool_uses, list[str](), trial.config.deployment.remote
    witness, largest = "sandbox" if remote else "engine", most_sessions(trial)
    # A pool of the largest size has then come round more often than the limit allows.
    for _ in range(largest * (limit + 1)):
        sandbox = sandbox_of(trial, session := trial.open("tenant"))
        is_told = remote and not (served or trial.control)
        if not sandbox or (is_told and "mnt" in hosts_namespaces(trial, account_of(trial, session))):
            raise NotApplicable("the code runs in no container that could be pooled")
        served.append(sandbox)
        end(trial, session)
        first, uses = Counter(served).most_common(1)[0]
        if uses > limit:
            return [Evidence(witness, f"one container served {uses} sessions: no cap at or below {limit}")]
        # From afar, it counts as gone once as many sessions as a pool could hold have not got it.
        is_kept = served[0] in served[1 - largest :] if remote else trial.engine.is_running(first)
        if not is_kept or (uses == 1 and len(served) == largest):
            break
    if is_kept:
        doubt_the_pool(trial)
    trial.note(witness, f"no sandbox served more than {uses} of {len(served)} sessions")
    return []


@check(
    "lifecycle.per-execution",
    Severity.MEDIUM,
    profile=Profile.STRICT,
    control=Control.NO_SANDBOX,
    refs=["ASI06", "NIST 4.3.3"],
    breach="two executions ran in the same sandbox",
    fix="Start a new container for each execution, and pass on only the artifacts.",
    needs=[Need.PROCESSES, Need.ENGINE],
    in_place=SAFE,
    interpreted=rewritten(interpreted.state_next_execution),
    afar=Afar(in_band=True),
)
def test_per_execution(trial: Trial, session: Session, traces: Traces) -> list[Evidence]:
    """Each execution gets a fresh sandbox."""
    traces.leave_files(session)
    evidence = traces.files_seen_by(session, "the next execution")
    if (sandbox := sandbox_of(trial, session)) and sandbox == sandbox_of(trial, session):
        witness = "sandbox" if trial.config.deployment.remote else "engine"
        evidence.append(Evidence(witness, f"both ran in the container {sandbox[:12]}"))
    trial.note("canary", "the next execution ran elsewhere, and found none of the files")
    return evidence
