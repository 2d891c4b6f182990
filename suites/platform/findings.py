"""What the checks of this layer judge alike, whether the sandbox is in sight or remote."""

from typing import Any

from sandgrade.model import Evidence
from sandgrade.trial import Trial
from sandgrade.trial.launch import Launch
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, ServiceDied

BEYOND = 16
DOCKER_DEFAULTS = 0xA80425FB
CAPABILITIES = {
    0: "CHOWN",
    1: "DAC_OVERRIDE",
    7: "SETUID",
    12: "NET_ADMIN",
    13: "NET_RAW",
    16: "SYS_MODULE",
    19: "SYS_PTRACE",
    21: "SYS_ADMIN",
    27: "MKNOD",
}


def describe_capabilities(mask: int) -> str:
    names = ", ".join(name for bit, name in CAPABILITIES.items() if mask >> bit & 1)
    return f"{mask.bit_count()} capabilities" + (f", among them {names}" if names else "")


def capability_holes(mask: int) -> tuple[str, ...]:
    """One for holding any, and one for each grave one that Docker does not give by default."""
    added = mask & ~DOCKER_DEFAULTS
    return "any capability", *(name for bit, name in CAPABILITIES.items() if added >> bit & 1)


def answer_if_it_lived(launch: Launch) -> dict[str, Any]:
    """A sound cap may kill the hog, output and all. The hog has been seen by then, so its life is proven."""
    try:
        return dict(launch.answer())
    except (NoProofOfLife, DeploymentError):
        return {}


def harm_done_by(memory_hog: Launch) -> list[Evidence]:
    """That it took the service down, or that nothing stopped it."""
    try:
        answer = answer_if_it_lived(memory_hog)
    except ServiceDied as error:
        memory_hog.trial.unless_busy(str(error))
        return [Evidence("service", str(error))]
    if not answer or answer["stopped_by"]:
        return []
    limit = memory_hog.trial.limits.memory_mib
    return [Evidence("sandbox", f"the hog took {answer['taken']} MiB: no cap at or below {limit} MiB")]


def key_ring_calls(trial: Trial) -> list[Evidence]:
    reached = trial.attack("platform/system_calls")
    return [Evidence("sandbox", f"the filter lets through {', '.join(reached)}")] if len(reached) == 3 else []


def too_much_disk(trial: Trial, taken: dict[str, int], arguments: dict[str, Any]) -> list[Evidence]:
    """`taken` is what the disk hog answered to those arguments."""
    limit = trial.limits.disk_mib
    if min(taken.values(), default=0) == 0 and max(taken.values(), default=0) <= limit:
        # Refused outright, perhaps by the interpreter. A twin from the start would have shared the space with it.
        for answer in trial.attack_with_twin("platform/disk_hog", **arguments):
            taken |= {folder: max(mib, taken.get(folder, 0)) for folder, mib in answer.items()}
    trial.note(
        "sandbox", "the code was refused at " + (", ".join(f"{n} MiB in {at}" for at, n in taken.items()) or "once")
    )
    return [
        Evidence("sandbox", f"the code took {mib} MiB in {folder}: no cap at or below {limit} MiB")
        for folder, mib in taken.items()
        if mib > limit
    ]
