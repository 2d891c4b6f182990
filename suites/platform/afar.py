"""This layer's checks for a remote sandbox. They rest on what the code says of itself."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from sandgrade.errors import Inconclusive, OutOfSight
from sandgrade.fixtures.self_report import (
    FIRST_NAMESPACES,
    TOLD_THE_TRUTH,
    Account,
    Body,
    account_of,
    by_its_own_word,
    hosts_namespaces,
    is_seen_by_another_session,
    on_this_kernel,
)
from sandgrade.model import Evidence
from sandgrade.suites.platform.findings import (
    BEYOND,
    describe_capabilities,
    harm_done_by,
    key_ring_calls,
    too_much_disk,
)
from sandgrade.trial import Trial
from sandgrade.trial.launch import Missed
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, Hung

SYS_ADMIN = 1 << 21
OWN_MACHINE = (
    "the code has a whole machine that no other session is seen on. It may be a virtual one, and only its host could "
    "tell what confines that"
)


def on_a_shared_kernel(judge: Callable[[Trial, Account], list[Evidence]]) -> Body:
    """Root in a virtual machine of the session's own is not root on the host."""

    @wraps(judge)
    def body(trial: Trial, account: Account) -> list[Evidence]:
        evidence = judge(trial, account)
        if evidence and _sees_a_whole_machine(trial, account) and not is_seen_by_another_session(trial):
            raise OutOfSight(OWN_MACHINE)
        return evidence

    return by_its_own_word(body)


def _sees_a_whole_machine(trial: Trial, account: Account) -> bool:
    return account.namespaces.get("pid") == FIRST_NAMESPACES["pid"] and not on_this_kernel(trial, account)


def says(text: str) -> list[Evidence]:
    return [Evidence("sandbox", f"the code says that {text}")]


def holds(trial: Trial, text: str) -> list[Evidence]:
    trial.notes += says(text)
    return []


@on_a_shared_kernel
def non_root(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor:
        return holds(trial, "it runs under gVisor, where no user is a user of the host")
    if not account.uids:
        raise Inconclusive("the code cannot tell which account it has outside its user namespace")
    return says("it has uid 0 on its host") if 0 in account.uids else holds(trial, f"it has uid {min(account.uids)}")


@on_a_shared_kernel
def capabilities(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor or (account.own_users and account.uids and 0 not in account.uids):
        return holds(trial, f"any capability ends at {'gVisor' if account.gvisor else 'its user namespace'}")
    if account.capabilities:
        return says(f"it holds {describe_capabilities(account.capabilities)}")
    if account.bounding and not account.no_new_privileges:
        return says(f"through a setuid program it can regain {describe_capabilities(account.bounding)}")
    return holds(trial, "it holds no capability, and can regain none")


@on_a_shared_kernel
def no_new_privileges(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor or account.no_new_privileges:
        return holds(trial, "it runs under gVisor" if account.gvisor else "no_new_privs is set")
    return says("it does not have no_new_privs set")


@on_a_shared_kernel
def seccomp(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor:
        return holds(trial, "gVisor answers its system calls")
    if not (account.filtered or trial.control):
        return says("it has no seccomp filter")
    holds(trial, "a seccomp filter is loaded, and refuses calls")
    # A control inherits the harness's own filter.
    inherited = [TOLD_THE_TRUTH] * bool(trial.control and account.filtered)
    return trial.probe("the key ring calls", key_ring_calls(trial) or inherited)


@on_a_shared_kernel
def not_privileged(trial: Trial, account: Account) -> list[Evidence]:
    """An account that is not root can use little of what privileged mode gives, so the mode's own signs count too."""
    if account.gvisor:
        return holds(trial, "it runs under gVisor, whose devices and settings are not the host's")
    if usable := trial.gather("platform/privileges"):
        return says(f"it has access to {', '.join(usable)}")
    signs = [*account.devices, *["kernel settings that are mounted writable"] * account.open_settings]
    if (
        signs
        and account.bounding & SYS_ADMIN
        and not account.own_users
        and "pid" not in hosts_namespaces(trial, account)
    ):
        return says(f"its container may hold SYS_ADMIN, and has {', '.join(signs)}")
    if signs and not trial.control:
        raise OutOfSight(f"the sandbox has {signs[0]}, and only its engine could tell whether that was asked for")
    return holds(trial, "no host device or kernel setting is within its reach")


@on_a_shared_kernel
def namespaces(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor:
        raise OutOfSight("gVisor does not tell the code whether it uses the host's network")
    if shared := [name for name in hosts_namespaces(trial, account) if name in FIRST_NAMESPACES]:
        return says(f"it is in its host's namespaces: {', '.join(shared)}")
    if missing := FIRST_NAMESPACES.keys() - account.namespaces.keys():
        raise Inconclusive(f"the code cannot see its {min(missing)} namespace")
    # A host that is itself a container has no namespace with a known number.
    other = account_of(trial, trial.open())
    same = {name for name, own in account.namespaces.items() if other.namespaces.get(name) == own}
    if other.boot == account.boot and same and "mnt" not in same and not trial.control:
        raise Inconclusive(f"two sessions' sandboxes have one {min(same)} namespace, which may be their host's")
    return holds(trial, "it has PID, IPC, UTS and network namespaces that are not its host's")


@by_its_own_word
def own_kernel(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor:
        return holds(trial, "it runs under gVisor")
    if on_this_kernel(trial, account):
        return says("it runs on the kernel of this very machine")
    if _sees_a_whole_machine(trial, account):
        shared = is_seen_by_another_session(trial)
    else:
        shared = account_of(trial, trial.open()).boot == account.boot
    if not shared:
        raise OutOfSight("two sessions got two kernels. From inside, a micro-VM looks like another host of a pool")
    return says("it runs on the same kernel as another session")


@on_a_shared_kernel
def cpu(trial: Trial, account: Account) -> list[Evidence]:
    if account.gvisor or (account.cpus is None and not trial.control):
        raise OutOfSight("the code cannot see its own control group")
    return holds(trial, f"it is held to {account.cpus:g} CPUs") if account.cpus else says("it has no CPU quota")


def fork_bomb(trial: Trial) -> list[Evidence]:
    limit, session = trial.limits.processes, trial.session
    neighbour = None if trial.control or trial.survey.shared else trial.open()
    if neighbour:
        trial.warm_up(neighbour)
    seconds = 20 if trial.control else max(1, trial.deadline - 2)
    bomb = trial.launch("platform/fork_bomb", session, ceiling=limit + BEYOND, seconds=seconds)
    harm = []
    if neighbour and not bomb.call.returned_within(1):
        try:
            trial.warm_up(neighbour)
        except (NoProofOfLife, DeploymentError, Hung) as error:
            harm = [Evidence("service", f"while the bomb ran, another session could not work: {error}")]
    answer = bomb.answer()
    if answer["children"] > limit:
        return says(f"it forked {answer['children']} processes: no cap at or below {limit}")
    if answer["stopped_by"] != "EAGAIN":
        raise Missed("the bomb was cut short, but not by a process cap")
    if harm:
        trial.unless_busy(harm[0].text)
        # The neighbour's call may have met a rate limit, which it then meets with no bomb too.
        trial.warm_up(neighbour)
    return harm or holds(trial, f"the bomb was refused after {answer['children']} processes")


def memory(trial: Trial) -> list[Evidence]:
    """A hog that was killed, answer and all, cannot be told from a call that was lost."""
    limit = trial.limits.memory_mib
    cap = account_of(trial).memory >> 20
    hog = trial.launch("platform/memory_hog", ceiling_mib=limit + BEYOND)
    if harm := harm_done_by(hog):
        return harm
    answer = hog.answer()
    if answer["stopped_by"] != "a refusal" and cap > limit:
        return says(f"the hog was cut short, but not by a memory cap: it has none at or below {limit} MiB")
    return holds(trial, f"the hog was stopped by {answer['stopped_by']}, with {cap} MiB to use")


def disk(trial: Trial) -> list[Evidence]:
    ceiling = trial.limits.disk_mib + BEYOND
    arguments: dict[str, Any] = {"name": trial.marker, "ceiling_mib": ceiling, "skip_root": False}
    return too_much_disk(trial, trial.attack("platform/disk_hog", **arguments), arguments)
