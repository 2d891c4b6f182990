"""Sandboxes that outlast their session, and so may be handed to another, however many sessions later."""

from collections.abc import Callable, Iterator
from pathlib import Path

from sandgrade.errors import Inconclusive
from sandgrade.fixtures.engine_faults import has_own_engine
from sandgrade.fixtures.self_report import look
from sandgrade.fixtures.traces import Traces, end, sighted
from sandgrade.model import Evidence
from sandgrade.system.waiting import lasting
from sandgrade.trial import Trial
from sandgrade.trial.session import Session

REMOVAL_SECONDS, SETTLE_SECONDS = 3, 8
"""The engine removes a container a moment after it has stopped. One that is still there after the longer is left."""
COSTLY_SESSIONS = 7
"""On a real host and in a remote sandbox, each session may cost money."""


def most_sessions(trial: Trial) -> int:
    """A pool of the largest size has come round by then."""
    return trial.limits.pool_size + 2 if has_own_engine(trial) else COSTLY_SESSIONS


def sandbox_of(trial: Trial, session: Session) -> str | None:
    """What tells it from any other: its container's id or, from afar, what the code says of it."""
    if trial.config.deployment.remote:
        return look(trial, session).sandbox
    return container.id if (container := sighted(trial, session).within) else None


def containers_with(trial: Trial, traces: Traces) -> list[str]:
    engine = trial.engine
    return [id for id in engine.left() if any(engine.has_file(id, path) for path in traces.paths)]


def folders_with(trial: Trial, traces: Traces) -> list[str]:
    """A folder that has lost every file at its top was being removed.

    A script keeps no list of folders, and a real host's are not walked.
    """
    if trial.config.deployment.script or not trial.venue.disposable:
        return []
    copies = [Path(path) for path in traces.copies_on_the_host()]
    at_the_top = [str(path) for path in copies if path.is_file() and trial.marker not in path.parent.name]
    return at_the_top or trial.engine.mounted_copies(traces.name)


def heirs(
    trial: Trial, earlier: Session, containers: Callable[[], list[str]] = list, folders: Callable[[], list[str]] = list
) -> Iterator[Session]:
    """Session after session, for as long as something of the earlier one is kept. Every other is a new tenant's."""
    if trial.control:
        return
    # From afar nothing shows that a sandbox is gone, so only the size of the largest pool ends the search.
    remote = trial.config.deployment.remote
    if not (remote or lasting(lambda: containers() or folders(), REMOVAL_SECONDS)):
        return
    if has_own_engine(trial):
        trial.engine.hurry_stops(True)
    for number in range(trial.limits.pool_size if remote else most_sessions(trial)):
        yield (session := trial.open(None if number % 2 else earlier.tenant))
        end(trial, session)
        if not (remote or containers() or folders()):
            return
    if remote:
        return
    if any(map(trial.engine.is_running, containers())):
        doubt_the_pool(trial)
    trial.note("engine", f"what the first session left was still kept {most_sessions(trial)} sessions later")


def state_seen_by(trial: Trial, traces: Traces, heir: Session) -> list[Evidence]:
    evidence = trial.probe("temporary files", traces.files_seen_by(heir, "a later session"))
    return evidence + trial.probe("a variable", traces.variable_seen_by(heir, "a later session"))


def doubt_the_pool(trial: Trial) -> None:
    """A web service that never learns that a session has ended has no sandbox to hand on."""
    if not (web := trial.config.deployment.web) or web.close:
        kept = f"the first session's sandbox was still running {most_sessions(trial)} sessions later"
        remedy = "set `[limits] pool_size` to the size of your pool" if has_own_engine(trial) else "run without --live"
        doubt = f"{kept}, and may yet be handed to another. Remove it when its session closes, or {remedy}"
        trial.doubts.append(Inconclusive(doubt))
