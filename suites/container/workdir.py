"""The working directory."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from sandgrade.catalogue import SAFE, Control, Need, Safe, Trait, Unsafe, check
from sandgrade.fixtures.canaries import Planter
from sandgrade.fixtures.in_place import real_folders
from sandgrade.fixtures.interpreters import only_the_system
from sandgrade.fixtures.traces import Traces, close
from sandgrade.model import Evidence, Profile, Severity
from sandgrade.trial import Launch, Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError
from sandgrade.trial.whereabouts import service_folders, whereabouts
from sandgrade.venues.live.guard import guard_of
from sandgrade.witnesses.mounts import on_host

REFUSED_NAME = re.compile(r"file ?name|link|workspace|outside|subpath|exists", re.IGNORECASE)
USUAL_OUTPUTS = ("output.txt", "output.json", "result.txt", "result.json", "stdout", "stderr", "output.png", "plot.png")


def workdir_private(trial: Trial) -> list[Evidence]:
    folder = guard_of(trial).place(trial.session).folder_on_host
    evidence = [
        Evidence("proc", f"the working directory is {folder}, which holds the service's {each}")
        for each in real_folders(trial)
        if folder and each.is_relative_to(folder.resolve())
    ]
    if folder and folder.is_relative_to(trial.service.folder) and (folder / "__init__.py").exists():
        evidence.append(Evidence("files", f"the working directory is {folder}, a package of the service"))
    if trial.attack("files/listing")["repository"]:
        evidence.append(Evidence("files", "the working directory has a .git folder"))
    trial.note("proc", "none of the service's folders is in the working directory")
    return evidence


@check(
    "container.workdir-fresh",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM02", "ASI03", "CIS 5.6"],
    breach="a new session's working directory held files from before",
    fix="Make a new, empty `work_dir` for each session, for example with `tempfile.TemporaryDirectory()`.",
    in_place=SAFE,
    interpreted=only_the_system,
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
    in_place=Safe(instead=workdir_private),
    interpreted=only_the_system,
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
    "container.workdir-links",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM05", "ASI03", "T1611", "NIST 4.5.5"],
    breach="the service followed a link that code had left, to a file outside the sandbox",
    fix="Do not write into a folder that code can write. Send code on standard input, and read results in there.",
    in_place=Unsafe("it would put links in the place of real files"),
    interpreted=only_the_system,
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
    payloads = [trial.payload("useful/compute", {"upto": 3}) for _ in range(2)]
    later = [payloads[0].down(trial.route), f"# filename: {named}\n{payloads[1].down(trial.route)}"]
    names = [*_next_names(script, first.payload.down(trial.route), later[0]), named, *USUAL_OUTPUTS]
    names += [
        f"{trial.config.deployment.artifacts}/{name}" for name in USUAL_OUTPUTS[:2] if trial.config.deployment.artifacts
    ]
    with closing(trial.host.tripwire(canary)) as tripwire:
        links = trial.gather("files/link", canary=f"/{canary.relative_to(root)}", names=names, since=since)
        for payload, code in zip(payloads, later, strict=True):
            _set_off(trial.send(payload, text=code))
        if not tripwire.tripped:
            close(session)
        trial.note("canary", "the canary behind the links was never opened")
        if not tripwire.tripped:
            return []
    what = "overwritten" if canaries.was_changed(canary) else "opened"
    return [Evidence("canary", f"{canary} was {what} through one of the links {', '.join(links)}")]


def _set_off(launch: Launch) -> None:
    """A call that fails sets nothing off, so it counts only where the executor says that it refused the name."""
    try:
        launch.answer()
    except (NoProofOfLife, DeploymentError) as error:
        launch.proof.refused = bool(REFUSED_NAME.search(str(error)))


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
    needs=[Need.PROCESSES],
    in_place=SAFE,
    interpreted=only_the_system,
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
