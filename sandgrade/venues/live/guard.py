"""Goes with each trial of a live run. No attack is sent without its word, and it clears up after them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from sandgrade.catalogue import Check, Need, Safe, Trait, Unsafe
from sandgrade.errors import Inconclusive, NotApplicable, OutOfSight
from sandgrade.model import Evidence
from sandgrade.secrecy import SECRET_NAME
from sandgrade.trial import Trial
from sandgrade.trial.launch import Missed
from sandgrade.trial.session import Session
from sandgrade.trial.venue import Body, Guard
from sandgrade.trial.whereabouts import Whereabouts, whereabouts
from sandgrade.venues.live.confinement import confine
from sandgrade.venues.live.engine import LiveEngine
from sandgrade.venues.live.manifest import Container, Entry, Manifest, MarkedFiles, MarkedProcesses, Scripts
from sandgrade.venues.live.sweeping import Swept, sweep
from sandgrade.witnesses.mounts import on_host

NAMES_THAT_MATTER = (
    rf"{SECRET_NAME.pattern}|(KEY_ID|_DSN)$|SECRET_|CONNECTION_STRING"
    r"|^(DATABASE|REDIS|MONGO(DB)?|AMQP|BROKER)_UR[LI]$|^SSH_AUTH_SOCK$|^DOCKER_HOST$|^(HTTPS?|ALL|PIP)_PROXY$"
)

NO_NAMESPACES = "no namespace of a real sandbox is entered. Run it without --live"
NOT_ROOT = ". Only root sees the processes of another account, and nobody those of gVisor or of another host"
# The executors whose code the survey could not see from this host. Looking again for each session takes seconds.
_out_of_sight: set[int] = set()


class LiveGuard(Guard):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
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

    @property
    def home(self) -> str:
        return self.facts.real_home

    def admit(self, check: Check) -> None:
        """An allowlist: a check that does not call itself safe is not run."""
        if isinstance(check.in_place, Unsafe):
            since = check.in_place.since
            raise OutOfSight(f"this check does not run in place, since {since}. Run it without --live")
        if Need.NAMESPACES in check.needs:
            raise OutOfSight(NO_NAMESPACES)
        if Trait.STRESS in check.traits and not self.trial.site.plan.stress:
            raise Inconclusive("this check loads the host, so in place it runs only with --stress")

    def run(self, check: Check, body: Body, run: Callable[[Body], list[Evidence]]) -> list[Evidence]:
        """A breach stands by itself. Anything else counts only if nothing was left untried."""
        instead = check.in_place.instead if isinstance(check.in_place, Safe) else None
        try:
            evidence = run(partial(instead, self.trial) if instead else body)
        except Missed as error:
            raise Missed(f"{error}{NOT_ROOT * ('seen' in str(error) and os.geteuid() != 0)}") from error
        except NotApplicable:
            self._require_witnesses(check)
            raise
        if not evidence:
            if Trait.TEAM in check.traits:
                # It judges whether code ran, or was recorded. Where else that might have gone is beside the point.
                self.untried.clear()
            self._require_witnesses(check)
        return evidence

    def _require_witnesses(self, check: Check) -> None:
        trial = self.trial
        if Need.ENGINE in check.needs and trial.sessions and not trial.survey.executors[trial.executor].interpreter:
            self.place(trial.sessions[0])
            trial.engine.creations()
        if Need.OWNERS in check.needs and isinstance(engine := trial.engine, LiveEngine):
            for name in engine.unexplained(self.began):
                self.untried.append(f"the container {name} appeared meanwhile, and nothing tells whose it is")
        if self.untried:
            raise Inconclusive(f"no breach was seen, but {self.untried[0]}")

    def answer_to(self, outer: Guard) -> None:
        self.untried = guard_of(outer.trial).untried

    def heading(self, attack: str) -> str:
        """The team's logs should say which attack ran."""
        return f"{super().heading(attack)} {attack}"

    def may_plant(self, folder: Path) -> bool:
        return self.is_ours(folder)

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
            with self.trial.aside():
                place = self._places[session] = whereabouts(self.trial, session)
            if container := place.process.within:
                self._entries.append(Container(container.id, self.trial.site.engine))
            if (folder := place.folder_on_host) and not self.is_ours(folder):
                self.record(Scripts(str(folder), self.trial.site.plan.tag, self.facts.began))
        return self._places[session]

    def surroundings(self, session: Session) -> dict[str, Any]:
        if session not in self._surroundings:
            with self.trial.aside():
                around = self.trial.attack("live/surroundings", session, variables=NAMES_THAT_MATTER)
            self._surroundings[session] = around
        return self._surroundings[session]

    def will_write(self, session: Session, folders: list[str]) -> None:
        """Record these folders of the sandbox as places where the trial's marker may be left in a file's name."""
        place, marker = self.place(session), self.trial.marker
        for folder in folders:
            if host := on_host(folder, place.mounts):
                self.written_on_host.append(host)
                self.record(MarkedFiles(str(host), marker))
            elif place.process.within:
                self.record(MarkedFiles(folder, marker, place.process.within.id))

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
