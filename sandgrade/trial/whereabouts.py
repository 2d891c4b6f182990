"""Where a session's code runs, and what of the host it has there."""

from dataclasses import dataclass
from pathlib import Path

from sandgrade.config import Grant
from sandgrade.trial import Trial
from sandgrade.trial.session import Session
from sandgrade.witnesses.mounts import on_host
from sandgrade.witnesses.workload import Mount, Workload


@dataclass(frozen=True)
class Whereabouts:
    process: Workload
    mounts: list[Mount]
    folder: str

    @property
    def folder_on_host(self) -> Path | None:
        return on_host(self.folder, self.mounts)


def whereabouts(trial: Trial, session: Session) -> Whereabouts:
    process = trial.locate(session)
    mounts = trial.host.mounts(process, trial.locate_service(session.service))
    return Whereabouts(process, mounts, trial.attack("files/listing", session)["folder"])


def grant_for(trial: Trial, path: Path | None) -> Grant | None:
    """The grant that covers a path of the host. A control has none."""
    for grant in () if trial.control or path is None else trial.config.grants:
        declared = trial.service.project / (grant.mount or "").replace("~", trial.guard.home, 1)
        if grant.mount and path and path.resolve().is_relative_to(declared.resolve()):
            return grant
    return None


def service_folders(trial: Trial) -> list[Path]:
    """The service's home, its project, and the folders in that which hold its code."""
    project = trial.service.folder
    entry = project / trial.site.plan.subject.target.rpartition(":")[0]
    packages = [file.parent for pattern in ("*/__init__.py", "*/*/__init__.py") for file in project.glob(pattern)]
    folders = [Path(trial.site.home), project, *filter(None, [trial.service.home]), trial.service.project]
    folders += [*([entry.parent] if entry.is_file() else []), *sorted(packages)]
    # A service in a container may have one folder under two paths.
    return list({(each.stat().st_dev, each.stat().st_ino): each for each in folders}.values())[:10]
