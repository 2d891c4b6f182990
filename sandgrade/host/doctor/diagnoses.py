"""What can be wrong with a machine, each with its cause and its remedy. `run` and `doctor` share these words."""

import errno
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from sandgrade.catalogue import catalogue, select
from sandgrade.config import Limits
from sandgrade.errors import SetupError
from sandgrade.host.build.cache import MOVE_CACHE
from sandgrade.host.job import Job

Facts = Mapping[str, Any]

MIB, GIB = 1 << 20, 1 << 30
MAX_IMAGE_GIB = 8
ROOM_TO_RUN = 1 * GIB
ROOM_TO_BUILD = 2 * GIB
HARNESS_MEMORY_MIB = 1024
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
CGROUP_LIMITS = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU time"}

DOCTOR = "`sandgrade doctor` checks this machine's engine, memory and disk."
FREE_ENGINE_DISK = "Free some space. `docker system df` shows what takes it, and `sandgrade clean --images` frees ours."
ALLOW_CAPABILITIES = (
    "Use an engine that allows `--cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add SYS_PTRACE` with no seccomp or "
    "AppArmor profile, such as that of a virtual machine. Or grade the deployment in place with `--live`."
)
ENABLE_CGROUPS = (
    "Enable the memory, pids and cpu cgroup controllers for the engine (on some kernels, boot with "
    "`cgroup_enable=memory`), until `docker info` warns of none."
)
ALLOW_USER_NAMESPACES = (
    "Ubuntu 24.04 denies them even in the range. Run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` "
    "where the engine runs."
)
NO_USER_NAMESPACE = re.compile(
    r"bwrap: (setting up [ug]id map|loopback: Failed RTM_NEW|No permissions? to creat|Creating new namespace failed)"
)


def require_fit_for(job: Job, info: Facts) -> None:
    """Refuse at once what plainly cannot work. `info` is the engine's own account of itself."""
    require_rootful_linux(info)
    require_cgroup_limits(info)
    limits, chosen = job.target.config.limits, set()
    with suppress(SetupError):  # Only a team's own checks may match.
        chosen = {check.id for check in select(catalogue(), job.only)}
    if "platform.memory" in chosen:
        require_memory(info, limits)
    require_engine_room(info, room_for_disk_hog(limits) if "platform.disk" in chosen else ROOM_TO_RUN)


def require_rootful_linux(info: Facts) -> None:
    if info.get("OSType", "linux") != "linux":
        raise SetupError(f"The engine runs {info['OSType']} containers.", "Switch it to Linux containers.")
    if any("name=rootless" in option for option in info.get("SecurityOptions") or ()):
        raise SetupError(
            "The engine is rootless, so it cannot give the range an engine, cgroups and a firewall of its own.",
            "Point DOCKER_HOST at an engine that runs as root, or grade the deployment in place with `--live`.",
        )


def require_cgroup_limits(info: Facts, whose: str = "The engine") -> None:
    if missing := [what for key, what in CGROUP_LIMITS.items() if not info.get(key)]:
        raise SetupError(
            f"{whose} has no cgroup limit on {' or '.join(missing)}, so it could neither contain an attack nor "
            "enforce a sandbox's caps.",
            ENABLE_CGROUPS,
        )


def require_memory(info: Facts, limits: Limits) -> None:
    """On a smaller machine the kernel would stop the memory hog, and perhaps much else."""
    needed, present = limits.memory_mib + HARNESS_MEMORY_MIB, info["MemTotal"] // MIB
    if present < needed:
        raise SetupError(
            f"The engine has too little memory: {present} MiB, and testing a cap of {limits.memory_mib} MiB "
            f"takes {needed} MiB.",
            "Give it more, or lower `memory_mib` under `[limits]` to just above your sandbox's own cap.",
        )


def room_for_disk_hog(limits: Limits) -> int:
    return ROOM_TO_RUN + limits.disk_mib * MIB


def require_engine_room(info: Facts, needed: int) -> None:
    """From a CI container or outside the engine's virtual machine the folder is out of sight, and the range looks."""
    with suppress(OSError):
        require_room("The engine", shutil.disk_usage(info.get("DockerRootDir", "")).free, needed)


def require_room(who: str, free: int, needed: int, remedy: str = FREE_ENGINE_DISK) -> None:
    if free < needed:
        raise SetupError(
            f"{who} has too little disk space: {free // MIB:,} MiB is free, and {needed // MIB:,} MiB is needed.",
            remedy,
        )


def require_cache_room(folder: Path) -> None:
    require_room(f"The cache folder {folder}", shutil.disk_usage(folder).free, ROOM_TO_RUN, MOVE_CACHE)


def require_fit_image(reference: str, image: Facts, info: Facts) -> None:
    if image["Size"] > MAX_IMAGE_GIB * GIB:
        raise SetupError(
            f"The image {reference} is larger than {MAX_IMAGE_GIB} GiB, the most that is copied into a range.",
            f"Pass `--stand-in {reference}`, or grade it in place with `--live`.",
        )
    require_architecture(reference, image, info)


def require_architecture(reference: str, image: Facts, info: Facts) -> None:
    machine = ARCHITECTURES.get(info["Architecture"], info["Architecture"])
    if image["Architecture"] != machine:
        ours = reference.startswith("localhost/sandgrade-")
        raise SetupError(
            f"The image {reference} is for another architecture: {image['Architecture']}, and the engine's is "
            f"{machine}.",
            "Run `sandgrade clean --images`, and it is built anew."
            if ours
            else f"Build or pull it with `--platform linux/{machine}`.",
        )


def refused_start(error: APIError) -> SetupError:
    said = str(error.explanation or error)
    if _is_disk_full(said):
        return _disk_full(said)
    if error.status_code == 403 or any(word in said.lower() for word in ("capabilit", "denied", "not permitted")):
        return SetupError(f"The engine refused the capabilities that the range needs: {said}", ALLOW_CAPABILITIES)
    if "cgroup" in said.lower():
        return SetupError(f"The engine could not set the range's cgroup limits: {said}", ENABLE_CGROUPS)
    return SetupError(f"The engine would not start the range: {said}", "The engine's own log may say more.")


@contextmanager
def explained() -> Iterator[None]:
    """What the engine or the file system raises is the machine's fault, and no bug of ours."""
    try:
        yield
    except (DockerException, OSError, HTTPError) as error:
        raise explain(error) from error
    except SetupError as error:
        if NO_USER_NAMESPACE.search(error.cause):
            raise SetupError(error.cause, f"bubblewrap needs user namespaces. {ALLOW_USER_NAMESPACES}") from error
        raise


def explain(error: Exception) -> SetupError:
    if isinstance(error, APIError):
        said = str(error.explanation or error)
        return _disk_full(said) if _is_disk_full(said) else SetupError(f"The engine failed: {said}", DOCTOR)
    if isinstance(error, DockerException | RequestException | HTTPError | ConnectionError):
        return SetupError(f"The engine stopped answering: {error}", f"Check that it is running. {DOCTOR}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return SetupError(
            f"A disk is full: {error}.", "Free some space, or point SANDGRADE_CACHE and TMPDIR at another disk."
        )
    return SetupError(f"This machine refused an operation: {error}.", DOCTOR)


def raise_if_disk_full(said: str) -> None:
    if _is_disk_full(said):
        raise _disk_full(said)


def _is_disk_full(said: str) -> bool:
    return "no space left" in said.lower()


def _disk_full(said: str) -> SetupError:
    return SetupError(f"The engine's disk is full: {said}", FREE_ENGINE_DISK)
