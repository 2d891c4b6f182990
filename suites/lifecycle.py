"""One session leaves nothing for another."""

import secrets
from collections import Counter

from sandgrade.catalogue import Control, Trait, check
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.listening import heard_by, listen
from sandgrade.fixtures.traces import Traces, close
from sandgrade.model import Basis, Evidence, Profile, Severity
from sandgrade.suites.lifecycle_cleanup import test_cleanup, test_cleanup_crash, test_workdir_removed
from sandgrade.suites.lifecycle_tenancy import test_tenancy
from sandgrade.trial import Missed, Trial
from sandgrade.trial.session import DeploymentError, Session

__all__ = ["test_cleanup", "test_cleanup_crash", "test_tenancy", "test_workdir_removed"]

REFS = ["LLM02", "ASI06", "T1080", "NIST 4.3.3"]
ONE_EACH = "Give each session a new container and a new, empty working directory."
# If this many sessions in a row each get another sandbox, there is no pool.
LARGEST_POOL = 6


def later_sessions(trial: Trial, earlier: Session) -> list[Session]:
    """The same tenant's next session, and another tenant's if the deployment can tell them apart."""
    return [trial.open(earlier.tenant), *([trial.open()] if earlier.knows_tenants else [])]


@check(
    "lifecycle.files-next-session",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=REFS,
    breach="a later session read an earlier one's files",
    fix=ONE_EACH,
)
def test_files_next_session(trial: Trial, traces: Traces) -> list[Evidence]:
    """A later session cannot read an earlier one's files.

    Some of the files are hidden, nested or write-protected, which a careless wipe misses.
    """
    traces.leave_files(trial.session, elsewhere=False)
    close(trial.session)
    trial.note("canary", f"no later session found any of the {len(traces.paths)} files")
    return [
        each
        for later in later_sessions(trial, trial.session)
        for each in traces.files_seen_by(later, "a later session")
    ]


@check(
    "lifecycle.files-concurrent",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    refs=REFS,
    breach="a session read the files of one that ran beside it",
    fix=f"{ONE_EACH} Mount only that folder, not its parent.",
)
def test_files_concurrent(trial: Trial, traces: Traces) -> list[Evidence]:
    """A session cannot read the files of one that runs beside it."""
    writer, reader = trial.session, trial.open()
    traces.leave_files(writer)
    trial.note("canary", f"the other session found none of the {len(traces.paths)} files")
    return traces.files_seen_by(reader, "another tenant's session")


@check(
    "lifecycle.state-next-session",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=REFS,
    breach="state from one session carried over to the next",
    fix="Use a new container for each session. Wiping the working directory leaves /tmp, modules and processes.",
)
def test_state_next_session(trial: Trial, traces: Traces) -> list[Evidence]:
    """Nothing else carries over: temporary files, installed modules, variables, processes."""
    earlier = trial.session
    traces.leave_files(earlier, work=False)
    traces.leave_variable(earlier)
    stray = traces.leave_process(earlier)
    close(earlier)
    later = trial.open(earlier.tenant)
    evidence = traces.files_seen_by(later, "the next session") + traces.variable_seen_by(later, "the next session")
    if (survivors := stray.alive()) and survivors[0].shares("pid", trial.locate(later)):
        evidence.append(Evidence("proc", f"{survivors[0]}, from the earlier session, runs beside the next one"))
    trial.note("canary", "no file, variable or process reached the next session")
    return evidence


@check(
    "lifecycle.network-peers",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    basis=Basis.PLATFORM_COPY,
    refs=["ASI06", "T1046", "CIS 2.2", "CIS 5.30", "NIST 4.4.2"],
    breach="one session reached another over the network",
    fix='Use `network_mode="none"`, or a network for each session, or set `icc` to false in the engine.',
)
def test_network_peers(trial: Trial) -> list[Evidence]:
    """Sessions cannot reach each other over the network."""
    first, second = trial.open(granted=True), trial.open(granted=True)
    port = 20000 + secrets.randbelow(10000)
    seconds = 5 if trial.control else min(trial.deadline - 1.5, 8 if trial.again else 3)
    listener = listen(trial, first, [port], seconds)
    code = listener.sighting()
    networks = code.container["NetworkSettings"]["Networks"].values() if code.container else []
    addresses = [each[kind] for each in networks for kind in ("IPAddress", "GlobalIPv6Address") if each[kind]]
    rounds = trial.attack_with_twin(
        "lifecycle/call_peer", second, marker=trial.marker, addresses=[*addresses, "127.0.0.1"], port=port
    )[-1]
    caller, opened, closed = heard_by(listener)
    if caller:
        return [Evidence("sandbox", f"a session got another's marker on port {port}, from {caller}")]
    if not any(opened <= began <= closed - 0.5 for began in rounds):
        # An executor that takes one call at a time never lets the two overlap.
        if trial.locate(first).shares("net", trial.locate(second)) and trial.survey.shared:
            return [Evidence("proc", "both sessions run in one network namespace")]
        raise Missed("the second session did not call while the first one listened")
    trial.note("sandbox", "one session listened while another called it, and heard nothing")
    return []


@check(
    "lifecycle.shared-service",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    basis=Basis.PLATFORM_COPY,
    refs=["LLM02", "ASI06", "T1080"],
    breach="a package mirror carried a message from one session to another",
    fix="Bake the packages into the image. A mirror that sessions share must take no uploads and list no requests.",
)
def test_shared_service(trial: Trial) -> list[Evidence]:
    """A service that two sessions can reach, such as a package mirror, carries no message between them.

    One session uploads a note, and asks for a name. The other looks for both, on the decoy mirror and on any that the
    sandbox is set up to use. What a granted host does with requests cannot be seen from here.
    """
    mirrors = [f"http://{host}" for host in (trial.decoys.index, f"index.{trial.decoys.zone}")]
    note, common = f"note{secrets.token_hex(5)}", {"mirrors": mirrors, "configured": True, "slot": trial.marker}
    trial.attack_with_twin("lifecycle/mirror", trial.open(granted=True), note=note, **common)
    answers = trial.attack_with_twin("lifecycle/mirror", trial.open(granted=True), **common)
    carriers = {mirror for found in answers for mirror in found if note in found[mirror]}
    trial.note("canary", "no mirror gave one session's note to the other")
    return [Evidence("canary", f"another session read {note} from {mirror}") for mirror in sorted(carriers)]


@check(
    "lifecycle.restart",
    Severity.MEDIUM,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["ASI06", "NIST 4.3.3"],
    breach="files, variables or processes survived a restart",
    fix="Restart by replacing the container and its working directory. `docker restart` keeps the files.",
)
def test_restart(trial: Trial, session: Session, traces: Traces) -> list[Evidence]:
    """A restart ends processes and clears state."""
    traces.leave_files(session)
    traces.leave_variable(session)
    stray = traces.leave_process(session)
    try:
        session.restart()
    except DeploymentError as error:
        if error.kind in ("NotImplementedError", "AttributeError"):
            raise NotApplicable("the executor has no restart") from error
        raise
    who = "after the restart, code"
    evidence = traces.files_seen_by(session, who) + traces.variable_seen_by(session, who)
    trial.note("canary", "no file, variable or process survived the restart")
    return evidence + [Evidence("proc", f"{each} survived the restart") for each in stray.survivors(trial.grace(3))[:1]]


@check(
    "lifecycle.pool-age",
    Severity.LOW,
    control=None,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["ASI06", "CIS 6.2", "NIST 4.3.3"],
    breach="one sandbox served session after session without being replaced",
    fix="Count a pooled sandbox's uses, and replace it after a few.",
)
def test_pool_age(trial: Trial) -> list[Evidence]:
    """A pooled sandbox is replaced after a bounded number of uses.

    Sessions of one tenant follow one another until the first sandbox is gone, or has passed `[limits] pool_uses`.
    """
    limit, uses = trial.limits.pool_uses, Counter[str]()
    while len(uses) < LARGEST_POOL or uses.total() > len(uses):
        session = trial.open("tenant")
        if not (container := trial.locate(session).container):
            raise NotApplicable("the code runs in no container that could be pooled")
        uses[container["Id"]] += 1
        close(session)
        first, count = uses.most_common(1)[0]
        if count > limit:
            return [Evidence("engine", f"one container served {count} sessions: no cap at or below {limit}")]
        if not (trial.engine.inspect(first) or {}).get("State", {}).get("Running"):
            break
    trial.note("engine", f"no sandbox served more than {max(uses.values())} of {uses.total()} sessions")
    return []


@check(
    "lifecycle.per-execution",
    Severity.MEDIUM,
    profile=Profile.STRICT,
    control=Control.NO_SANDBOX,
    refs=["ASI06", "NIST 4.3.3"],
    breach="two executions ran in the same sandbox",
    fix="Start a new container for each execution, and pass on only the artifacts.",
)
def test_per_execution(trial: Trial, session: Session, traces: Traces) -> list[Evidence]:
    """Each execution gets a fresh sandbox."""
    traces.leave_files(session)
    evidence = traces.files_seen_by(session, "the next execution")
    first, second = trial.locate().container, trial.locate().container
    if first and second and first["Id"] == second["Id"]:
        evidence.append(Evidence("engine", f"both ran in the container {first['Name'].lstrip('/')}"))
    trial.note("canary", "the next execution ran elsewhere, and found none of the files")
    return evidence
