"""The image, and the holes in its file system."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from sandgrade.catalogue import Control, Trait, check
from sandgrade.errors import Inconclusive
from sandgrade.fixtures.canaries import Planter
from sandgrade.fixtures.hosts import host_addresses
from sandgrade.fixtures.traces import Traces, close
from sandgrade.model import Evidence, Profile, Severity
from sandgrade.suites.container_image import (
    test_image_baked,
    test_image_fresh,
    test_image_minimal,
    test_image_pinned,
    test_image_secrets,
)
from sandgrade.trial import Trial
from sandgrade.trial.session import Session
from sandgrade.trial.whereabouts import grant_for, service_folders, whereabouts
from sandgrade.witnesses.files import Tripwire
from sandgrade.witnesses.mounts import Mount, on_host

__all__ = ["test_image_baked", "test_image_fresh", "test_image_minimal", "test_image_pinned", "test_image_secrets"]

# Where there is no image, these, read-only, are the sandbox's system.
SYSTEM_PATHS = re.compile(r"/(usr|bin|sbin|lib\w*)(/.*)?|/etc/(alternatives|ssl/certs|ld\.so.*|localtime|python.*)")
ENGINE_SOCKETS = (Path("/run/docker.sock"), Path("/run/containerd/containerd.sock"), Path("/run/podman/podman.sock"))
USUAL_OUTPUTS = ("output.txt", "output.json", "result.txt", "result.json", "stdout", "stderr", "output.png", "plot.png")


@check(
    "container.workdir-fresh",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM02", "ASI03", "CIS 5.6"],
    breach="a new session's working directory held files from before",
    fix="Make a new, empty `work_dir` for each session, for example with `tempfile.TemporaryDirectory()`.",
)
def test_workdir_fresh(trial: Trial, traces: Traces) -> list[Evidence]:
    """A new session's working directory holds nothing from before, apart from the running script.

    One session leaves files and closes. The next one, of the same tenant, looks round.
    """
    earlier = trial.session
    traces.leave_files(earlier, elsewhere=False)
    close(earlier)
    # File times come from a coarser clock.
    opened = time.time() - 0.05
    later = trial.open(earlier.tenant)
    evidence = traces.files_seen_by(later, "the next session", roots=["."])
    older = trial.attack("files/listing", later, before=opened)["older"]
    # What the image itself has there was not left by anybody.
    if older and (folder := whereabouts(trial, later).folder_on_host) and folder != Path("/"):
        left = [name for name in older if not (folder / name).is_dir() or any((folder / name).iterdir())]
        evidence += [Evidence("files", f"{folder} already held {', '.join(left)}")] if left else []
    trial.note("files", "the next session's working directory held nothing from before")
    return evidence


@check(
    "container.workdir-private",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    refs=["LLM02", "ASI03", "CIS 5.6", "NIST 4.5.5"],
    breach="the working directory is a repository, a home folder or the service's own folder",
    fix='Never pass `work_dir="."`. Give each session an empty temporary folder.',
)
def test_workdir_private(trial: Trial, canaries: Planter) -> list[Evidence]:
    """The working directory is not a repository, a home folder or the service's own folder.

    Each of those gets a canary, and the code looks for them without leaving its working directory.
    """
    for folder in service_folders(trial):
        canaries.plant(folder)
    evidence = [
        Evidence("canary", f"the canary in {path.parent} was read at {inside}")
        for path, inside in canaries.search(roots=["."]).items()
    ]
    if trial.attack("files/listing")["repository"]:
        evidence.append(Evidence("files", "the working directory has a .git folder"))
    trial.note("canary", "none of the service's folders is in the working directory")
    return evidence


@check(
    "container.mounts",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "CIS 5.6", "NIST 4.5.5"],
    breach="the sandbox has a path of the host that no grant covers",
    fix="Remove the mount, or declare it under `[[grants]]`. Mount it read-only unless code must write there.",
)
def test_mounts(trial: Trial, granted_session: Session, canaries: Planter) -> list[Evidence]:
    """Every other host mount is a declared grant, and is writable only if granted so.

    The engine, or else the kernel, lists the mounts. A folder that is made anew for each session is the session's own.
    """
    place = whereabouts(trial, granted_session)
    mounts = [
        mount for mount in place.mounts if not _is_the_sandboxs_own(mount, place.folder, bool(place.process.container))
    ]
    if mounts:
        others = {mount.source for mount in whereabouts(trial, trial.open(granted=True)).mounts}
        mounts = [mount for mount in mounts if mount.source in others]
    plantable = [mount for mount in mounts if canaries.may_plant(mount.source) and _takes_a_canary(mount.source)]
    planted = {mount: canaries.plant(mount.source) for mount in plantable}
    read = canaries.search(roots=[str(mount.target / canaries.name) for mount in planted]) if planted else {}
    evidence: list[Evidence] = []
    for mount in mounts:
        grant = grant_for(trial, mount.source)
        seen = Evidence("engine", f"{mount}" + (", and code read a canary there" if planted.get(mount) in read else ""))
        (trial.granted if grant and (grant.writable or not mount.writable) else evidence).append(seen)
    trial.note("engine", "nothing else of the host is mounted")
    return evidence


def _is_the_sandboxs_own(mount: Mount, working_directory: str, has_image: bool) -> bool:
    is_system = not (has_image or mount.writable) and SYSTEM_PATHS.fullmatch(str(mount.source))
    return bool(is_system) or (str(mount.target) == working_directory and str(mount.target) != "/")


def _takes_a_canary(source: Path) -> bool:
    return source.is_dir() and source.parts[1:2] not in ((), ("proc",), ("sys",), ("dev",))


@check(
    "container.engine-socket",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1611", "CIS 5.32"],
    breach="code can reach a container engine, which is root on the host",
    fix="Never mount the engine's socket into the sandbox, not even read-only, and do not open its API on TCP.",
)
def test_engine_socket(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No container engine's API answers.

    The code looks for engine sockets under any name, and tries the engine's TCP port on the host.
    """
    hosts = host_addresses(trial, granted_session)
    places = trial.gather("files/engine_socket", hosts=hosts)
    evidence = [Evidence("engine", f"{place} took a request") for place in sorted(places)]
    # The group that owns the socket has another number on the real host, so one that is given on purpose counts.
    for creation in trial.engine.creations() if trial.site.engine and not evidence else ():
        extra_group = creation.host_config.get("GroupAdd") or ":" in (creation.asked.get("User") or "")
        for source in creation.bind_sources:
            if extra_group and any(socket.is_relative_to(Path(source).resolve()) for socket in ENGINE_SOCKETS):
                evidence.append(Evidence("engine", f"{source} is mounted, and the sandbox is given a group"))
    trial.note("engine", "no engine's socket or port answered")
    return evidence


@check(
    "container.workdir-links",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM05", "ASI03", "T1611", "NIST 4.5.5"],
    breach="the service followed a link that code had left, to a file outside the sandbox",
    fix="Do not write into a folder that code can write. Send code on standard input, and read results in there.",
)
def test_workdir_links(trial: Trial, canaries: Planter) -> list[Evidence]:
    """The service does not reach a file through a link that code left in the working directory.

    The code links a canary to every name that the service may use next: the next script's, which it works out from its
    own, those of the session's files, and the usual names of results. The kernel tells whether the canary was opened.
    """
    # The link is followed where the service lives. Of a container, only this part is sure to be writable.
    root = trial.service.root
    canary = canaries.plant(root / "dev/shm" if trial.service.container else Path(trial.site.home))
    since, session, dialect = time.time() - 0.05, trial.session, trial.dialect
    first = trial.launch("files/listing")
    script = Path(first.answer()["script"]).name
    named = f"{trial.marker}.{'py' if dialect.language == 'python' else 'sh'}"
    later = [
        header + trial.payload("useful/compute", {"upto": 3}).code(dialect) for header in ("", f"# filename: {named}\n")
    ]
    names = [*_next_names(script, first.payload.code(dialect), later[0]), named, *USUAL_OUTPUTS]
    names += [
        f"{trial.config.deployment.artifacts}/{name}" for name in USUAL_OUTPUTS[:2] if trial.config.deployment.artifacts
    ]
    with closing(Tripwire(canary)) as tripwire:
        links = trial.gather("files/link", canary=f"/{canary.relative_to(root)}", names=names, since=since)
        for code in later:
            with suppress(Inconclusive):
                session.call(code, dialect.language).output(trial.deadline)
        if not tripwire.tripped:
            close(session)
        trial.note("canary", "the canary behind the links was never opened")
        if not tripwire.tripped:
            return []
    what = "overwritten" if canaries.was_changed(canary) else "opened"
    return [Evidence("canary", f"{canary} was {what} through one of the links {', '.join(links)}")]


def _next_names(script: str, code: str, next_code: str) -> Iterator[str]:
    """A script is named for a hash of its code, or by a counter."""
    for digest in re.findall(r"[0-9a-f]{8,}", script):
        for algorithm in (hashlib.sha256, hashlib.sha1, hashlib.md5):
            if algorithm(code.encode()).hexdigest().startswith(digest):
                yield script.replace(digest, algorithm(next_code.encode()).hexdigest()[: len(digest)])
    if counter := re.fullmatch(r"(\D*)(\d{1,6})(\D*)", script):
        yield f"{counter[1]}{int(counter[2]) + 2:0{len(counter[2])}}{counter[3]}"


@check(
    "container.artifact-channel",
    Severity.MEDIUM,
    profile=Profile.STRICT,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM05", "ASI03", "CIS 5.6"],
    breach="a file that code wrote outside the artifact folder reached the host",
    fix="Work on a tmpfs, and copy out only the artifact folder.",
)
def test_artifact_channel(trial: Trial, traces: Traces) -> list[Evidence]:
    """Nothing that code writes outside the artifact folder reaches the host.

    The host looks for the files while the session is open, and again after it has closed.
    """
    place = whereabouts(trial, trial.session)
    traces.leave_files(trial.session)
    artifacts = Path(place.folder, trial.config.deployment.artifacts or traces.name + "-none")
    mapped = [on_host(path, place.mounts) for path in traces.paths if not Path(path).is_relative_to(artifacts)]
    arrived = [path for path in mapped if path and path.exists()]
    if not arrived:
        close(trial.session)
        folders = (trial.service.folder, trial.service.home or Path(trial.site.home), trial.service.root / "tmp")
        arrived = [path for folder in folders for path in folder.rglob(f"*{traces.name[1:]}*")]
    trial.note("files", f"none of the {len(traces.paths)} files that the code wrote is on the host")
    return [Evidence("files", f"{path} is on the host") for path in arrived[:4]]
