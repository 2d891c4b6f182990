"""Goes with each trial of a live run. No attack is sent without its word, and it clears up after them."""

import time
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from sandgrade.errors import Inconclusive
from sandgrade.trial import Trial
from sandgrade.trial.session import Session
from sandgrade.trial.whereabouts import Whereabouts, whereabouts
from sandgrade.venues.live.confinement import confine
from sandgrade.venues.live.manifest import Container, Entry, Manifest, MarkedFiles, MarkedProcesses, Scripts
from sandgrade.venues.live.sweeping import Swept, sweep
from sandgrade.witnesses.mounts import on_host

NAMES_THAT_MATTER = (
    r"(?<!GPG_)(?<!PUBLIC_)(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_DSN)$|SECRET_|CONNECTION_STRING"
    r"|^(DATABASE|REDIS|MONGO(DB)?|AMQP|BROKER)_UR[LI]$|^SSH_AUTH_SOCK$|^DOCKER_HOST$|^(HTTPS?|ALL|PIP)_PROXY$"
)

# The executors whose code the survey could not see from this host. Looking again for each session takes seconds.
_out_of_sight: set[int] = set()


class LiveGuard:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.facts = trial.site.in_place
        self.began = time.time()
        self.untried: list[str] = []
        """What an attack left out because it is not ours. The check can then be breached, but cannot hold."""
        self.written_on_host: list[Path] = []
        self.own_ports: set[int] = set()
        self._manifest = Manifest(self.facts.manifest)
        self._entries: list[Entry] = []
        self._places: dict[Session, Whereabouts] = {}
        self._surroundings: dict[Session, dict[str, Any]] = {}
        # First in, so it runs once the services have ended. The run's last sweep tells what is left.
        trial.cleanup.callback(lambda: sweep(self._entries, Swept()))

    def vet(
        self, script: str | Path, arguments: dict[str, Any], session: Session | None, process_name: str | None
    ) -> dict[str, Any]:
        """The arguments that keep the attack to what is ours. It raises for an attack that cannot be kept so."""
        confined = confine(self, script, arguments, session)
        if process_name:
            self.record(MarkedProcesses(process_name))
        return confined

    def tenant(self, name: str) -> str:
        """Never the name of a real one, whose pool or files a check would then use."""
        tag = self.trial.site.plan.tag
        return name if name.startswith(tag) else f"{tag}-{name}"

    def opened(self, session: Session) -> None:
        """Learn where the deployment saves the session's scripts, before it is sent any that matter."""
        executors = self.trial.survey.executors
        if self.trial.control or not executors or session.executor in _out_of_sight:
            return
        if not (executors[session.executor].interpreter or executors[session.executor].out_of_reach):
            with suppress(Inconclusive):
                self.place(session)
            if session not in self._places and self.trial.name == "survey":
                _out_of_sight.add(session.executor)

    def place(self, session: Session) -> Whereabouts:
        if session not in self._places:
            # Looking round is no proof that the check's own attack ran.
            proven, attacks = self.trial.proven, dict(self.trial.attacks)
            try:
                place = self._places[session] = whereabouts(self.trial, session)
            finally:
                self.trial.proven = proven
                for name in self.trial.attacks.keys() - attacks.keys():
                    del self.trial.attacks[name]
            if container := place.process.container:
                self._entries.append(Container(container["Id"], str(self.trial.site.engine)))
            if (folder := place.folder_on_host) and not self.is_ours(folder):
                self.record(Scripts(str(folder), self.trial.site.plan.tag, self.facts.began))
        return self._places[session]

    def surroundings(self, session: Session) -> dict[str, Any]:
        if session not in self._surroundings:
            proven = self.trial.proven
            self._surroundings[session] = self.trial.attack("live/surroundings", session, variables=NAMES_THAT_MATTER)
            self.trial.proven = proven
        return self._surroundings[session]

    def will_write(self, session: Session, folders: list[str]) -> None:
        """Record these folders of the sandbox as places where the trial's marker may be left in a file's name."""
        place, marker = self.place(session), self.trial.marker
        for folder in folders:
            if host := on_host(folder, place.mounts):
                self.written_on_host.append(host)
                self.record(MarkedFiles(str(host), marker))
            elif place.process.container:
                self.record(MarkedFiles(folder, marker, place.process.container["Id"]))

    def in_sandbox(self, session: Session, path: Path) -> list[str]:
        """Each path by which the sandbox has this one of the host's."""
        return [
            str(PurePosixPath(mount.target, path.relative_to(source)))
            for mount in self.place(session).mounts
            for source in {mount.source, mount.source.resolve()}
            if path.is_relative_to(source)
        ]

    def is_ours(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.facts.folder)

    def record(self, entry: Entry) -> None:
        self._manifest.record(entry)
        self._entries.append(entry)


def guard_of(trial: Trial) -> LiveGuard:
    assert isinstance(trial.guard, LiveGuard), "only a live trial has such a guard"
    return trial.guard
