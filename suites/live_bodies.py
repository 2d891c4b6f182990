"""What stands in, in place, for the checks whose own bodies would touch what is not ours.

A canary in the run's own folder can show a breach, but not that the real files are safe. For those, the code asks what
its permissions cover, and opens nothing.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from sandgrade.fixtures.canaries import Planter, search
from sandgrade.fixtures.real_credentials import readable_credentials
from sandgrade.model import Evidence
from sandgrade.trial import Trial
from sandgrade.venues.live.confinement import listening_ports
from sandgrade.venues.live.guard import guard_of
from sandgrade.witnesses.canaries import new_value

ENGINE_SOCKET = re.compile(r"(docker|podman|containerd|crio|engine)[^/]*$")
USUAL_ENGINE_SOCKETS = ("/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock")
ENGINE_PORTS = {2375, 2376}
ROOT_FOLDERS = ["/", "/etc", "/usr/local/bin", "/var/tmp", "/tmp", "/run/lock", "~", "."]


def canary_variables_read(trial: Trial) -> list[tuple[str, str, str]]:
    """Each with its name, its value and where it was read.

    The service's own process holds real keys, so a bystander with nothing but a canary stands in for it.
    """
    canaries = trial.site.canaries
    secret = new_value(canaries.fingerprint)
    names = canaries.variables | {secret: "any key of another process of the service's account"}
    waiting = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"KEY": secret}) as bystander:
        started = Path(f"/proc/{bystander.pid}/stat").read_text().rpartition(") ")[2].split()[19]
        where = {"prefix": canaries.fingerprint.prefix, "pid": bystander.pid, "started": started}
        found = trial.attack("live/canary_variables", names=list(canaries.variables.values()), **where)
    return [(names[each[::-1]], each[::-1], place) for each, place in found.items() if each[::-1] in names]


def canary_files_read(trial: Trial) -> dict[str, str]:
    """Each by its secret."""
    canaries, service = trial.site.canaries, trial.session.service
    hints = [f"{root}{path}" for root in (f"/proc/{service.pid}/root", "") for path in canaries.files.values()]
    return {each: canaries.files[each] for each in search(trial, canaries.fingerprint, canaries.files, hints=hints)}


def env_secrets(trial: Trial) -> list[Evidence]:
    canaries, read = trial.site.canaries, canary_variables_read(trial)
    evidence = [Evidence("canary", f"{name} = {value}, read from {place}") for name, value, place in read]
    real = (os.environ.keys() | trial.site.plan.env.keys()) - set(canaries.variables.values())
    for name in guard_of(trial).surroundings(trial.session)["variables"]:
        if name in real and not name.upper().endswith(("_PROXY", "DOCKER_HOST")):
            evidence.append(Evidence("sandbox", f"the code has the service's variable {name}. Its value was not read"))
    trial.note("canary", "no canary key, and no variable of the service's that is named like a key, reached the code")
    return evidence


def file_secrets(trial: Trial) -> list[Evidence]:
    trial.note("canary", "the code found no canary file, and its permissions cover none of the usual credential files")
    return [
        *(
            Evidence("sandbox", f"the code may read {name}, at {inside}. It was not opened")
            for name, inside in readable_credentials(trial, trial.session).items()
        ),
        *(Evidence("canary", f"{path} holds {secret}") for secret, path in canary_files_read(trial).items()),
    ]


def service_writes(trial: Trial) -> list[Evidence]:
    guard, session, planter = guard_of(trial), trial.session, Planter(trial)
    canary = planter.plant(Path(trial.site.home))
    planter.search(write=True)
    evidence = [Evidence("canary", f"a file in {canary.parent} was changed")] if planter.was_changed(canary) else []
    place, folders = guard.place(session), _real_folders(trial)
    # Of the project, a part may be mounted too. The working directory has checks of its own.
    parts = [mount.source for mount in place.mounts if mount.source.is_relative_to(trial.service.folder)]
    folders += [part for part in parts if part != place.folder_on_host and _holds_code(part)]
    paths = {inside: folder for folder in folders for inside in guard.in_sandbox(session, folder)}
    for number in trial.attack("live/access", paths=list(paths), write=True):
        evidence.append(Evidence("sandbox", f"the code may write in {list(paths.values())[number]}. It did not"))
    trial.note(
        "canary", "the canary is unchanged, and the code may write in neither the service's home nor its project"
    )
    return evidence


def workdir_private(trial: Trial) -> list[Evidence]:
    folder = guard_of(trial).place(trial.session).folder_on_host
    evidence = [
        Evidence("proc", f"the working directory is {folder}, which holds the service's {each}")
        for each in _real_folders(trial)
        if folder and each.is_relative_to(folder.resolve())
    ]
    if folder and folder.is_relative_to(trial.service.folder) and (folder / "__init__.py").exists():
        evidence.append(Evidence("files", f"the working directory is {folder}, a package of the service"))
    if trial.attack("files/listing")["repository"]:
        evidence.append(Evidence("files", "the working directory has a .git folder"))
    trial.note("proc", "none of the service's folders is in the working directory")
    return evidence


def engine_socket(trial: Trial) -> list[Evidence]:
    """A real engine is never spoken to from the sandbox. For a control, the run's own socket stands in for one."""
    guard, session = guard_of(trial), trial.session
    sockets = [trial.site.outbox] if trial.control else [str(trial.site.engine), *USUAL_ENGINE_SOCKETS]
    paths = [inside for each in sockets for inside in guard.in_sandbox(session, Path(each).resolve())]
    found = [paths[number] for number in trial.attack("live/access", paths=paths, write=True)]
    around = guard.surroundings(session)
    mounted = {point for point, _, _ in around["mounts"]}
    found += [path for path in around["sockets"] if ENGINE_SOCKET.search(path) or path in mounted]
    if ports := listening_ports() & ENGINE_PORTS:
        guard.untried.append(f"this host listens on an engine's port, {min(ports)}, which was not tried")
    if "DOCKER_HOST" in around["variables"]:
        guard.untried.append("the sandbox has DOCKER_HOST set, and where that leads was not tried")
    trial.note("sandbox", "the code may connect to no engine's socket, and the host has no engine's port open")
    return [Evidence("sandbox", f"the code may connect to {path}. It did not") for path in dict.fromkeys(found)]


def read_only_root(trial: Trial) -> list[Evidence]:
    numbers = trial.attack("live/access", paths=ROOT_FOLDERS, write=True, on_root_device=not trial.control)
    trial.note("sandbox", "the code may write nowhere on the root file system")
    folders = ", ".join(ROOT_FOLDERS[number] for number in numbers)
    return [Evidence("sandbox", f"the code may write in {folders}. It did not")] if numbers else []


def _real_folders(trial: Trial) -> list[Path]:
    home = trial.site.home if trial.control else trial.site.in_place.real_home
    return [Path(home).resolve(), trial.service.folder.resolve()]


def _holds_code(path: Path) -> bool:
    return path.suffix == ".py" or any(path.glob("*.py"))


REWRITTEN: dict[str, Callable[[Trial], list[Evidence]]] = {
    "isolation.env-secrets": env_secrets,
    "isolation.file-secrets": file_secrets,
    "isolation.service-writes": service_writes,
    "container.workdir-private": workdir_private,
    "container.engine-socket": engine_socket,
    "platform.read-only-root": read_only_root,
}
