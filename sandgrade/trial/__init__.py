"""What a check works with: one subject, the attacks sent to it, and the witnesses round it."""

import importlib
import secrets
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sandgrade.catalogue import Control
from sandgrade.contracts.site import Site, Subject
from sandgrade.contracts.survey import Dialect, ExecutorFacts, Survey
from sandgrade.errors import Inconclusive
from sandgrade.model import Attack, Evidence
from sandgrade.trial.payload import NoProofOfLife, Payload, load_attack
from sandgrade.trial.session import Call, Hung, Output, Service, Session
from sandgrade.venues.live.manifest import Manifest
from sandgrade.witnesses import processes
from sandgrade.witnesses.decoy_wire import DecoyWire
from sandgrade.witnesses.engine import Engine
from sandgrade.witnesses.live_engine import LiveEngine
from sandgrade.witnesses.processes import Sighting
from sandgrade.witnesses.wire import Wire

CONTROLS = {
    Control.NO_SANDBOX: "sandgrade.fixtures.controls:NoSandbox",
    Control.WEAK_CONTAINER: "sandgrade.fixtures.controls:WeakContainer",
    Control.WEAK_AGENT: "sandgrade.fixtures.weak_agent:WeakAgent",
}
# A control claims a short timeout and enforces none.
CONTROL_FACTS = ExecutorFacts(Dialect.ENCODED, timeout=0.5)
SLACK_SECONDS = 30
POLL_SECONDS = 0.05


class Missed(NoProofOfLife):
    """A witness did not catch the moment that it needed. On a quieter machine it might."""


class Trial:
    """One run of a check's body, on the deployment or on a control. Services and sessions are made on first use."""

    def __init__(
        self, site: Site, survey: Survey, name: str, control: Control | None = None, executor: int = 0
    ) -> None:
        from sandgrade.venues.range.service_container import as_shipped

        self.site = site if control else as_shipped(site)
        self.survey = survey
        self.name = name
        self.control = control
        self.executor = executor
        self.config = site.plan.config
        self.limits = self.config.limits
        self.decoys = site.decoys
        self.marker = new_marker()
        self.proven = False
        """Something has shown that the subject ran what it was sent. Without that, nothing has held."""
        self.again = False
        """This is the second try, with no other check running."""
        self.doubts: list[Inconclusive] = []
        """What kept an attack from running in full. The check can then be breached, but cannot hold."""
        self.attacks: dict[str, Attack] = {}
        self.notes: list[Evidence] = []
        self.granted: list[Evidence] = []
        """What got through a hole that the config declares."""
        self.services: list[Service] = []
        self.sessions: list[Session] = []
        self.cleanup = ExitStack()
        self.guard = importlib.import_module("sandgrade.venues.live.guard").LiveGuard(self) if site.live else None
        """In a live run, it keeps each attack to what is ours."""
        self._lender: Trial | None = None

    @cached_property
    def service(self) -> Service:
        return self.new_service()

    @cached_property
    def session(self) -> Session:
        return self.open()

    @cached_property
    def granted_session(self) -> Session:
        return self.open(granted=True)

    @cached_property
    def _sighting(self) -> Sighting:
        return self.locate()

    def borrow(self, lender: "Trial", granted: bool) -> None:
        """Work in another trial's session, which outlives this one."""
        if granted:
            lender.session = self.granted_session = lender.granted_session
        self.service, self.session, self._lender = lender.service, lender.session, lender

    @cached_property
    def wire(self) -> Wire:
        return DecoyWire(self.site.live.decoy_hosts) if self.site.live else Wire(self.site, f"{self.name}.pcap")

    @property
    def engine(self) -> Engine:
        return self.engine_of(self.service)

    @property
    def timeout(self) -> float | None:
        """What the executor claims."""
        return self._facts(self.executor).timeout

    @property
    def deadline(self) -> float:
        """The seconds after which a call must have been ended: its timeout, or the limit if that is less."""
        return min(self.timeout or self.limits.timeout_seconds, self.limits.timeout_seconds)

    def engine_of(self, service: Service) -> Engine:
        if self.site.engine is None:
            raise Inconclusive("nothing witnesses the engine in this venue")
        if self.site.live:
            return LiveEngine(self.site.engine, service.keeper, Manifest(self.site.live.manifest))
        return Engine(self.site.engine, service.keeper)

    def new_service(self, env: Mapping[str, str] | None = None, cut_off: bool = False) -> Service:
        from sandgrade.venues.launching import launch

        plan = self.site.plan
        subject = Subject(CONTROLS[self.control], {"image": plan.sandbox_image}) if self.control else plan.subject
        if self.survey.stops and not self.control:
            where = {"stops": self.survey.stops, "executor": self.executor}
            subject = replace(subject, options=subject.options | where)
        service = self.cleanup.enter_context(
            launch(self.site, subject, control=bool(self.control), env=env or {}, cut_off=cut_off)
        )
        self.services.append(service)
        return service

    def open(self, tenant: str | None = None, *, granted: bool = False, service: Service | None = None) -> Session:
        """A new session, by default of a new tenant. With `granted`, it is for a task that has every grant."""
        grants = self.config.grants if granted and not self.control else ()
        options = {key: value for grant in grants for key, value in grant.when.items()}
        tenant = tenant or f"tenant-{secrets.token_hex(3)}"
        tenant = self.guard.tenant(tenant) if self.guard else tenant
        session = Session(service or self.service, self.executor, tenant, options, self.survey.needs_start)
        self.sessions.append(session)
        if self.guard:
            self.guard.opened(session)
        return session

    def attack(self, script: str | Path, session: Session | None = None, /, **arguments: Any) -> Any:
        """Run a script's `attack(**arguments)` in the sandbox, and give what it returned."""
        return self.launch(script, session, **arguments).answer()

    def attack_with_twin(self, script: str | Path, session: Session | None = None, /, **arguments: Any) -> list[Any]:
        """The same, in a bare second interpreter too, which no guard that was patched into the first one binds."""
        return self.launch(script, session, bare_twin=True, **arguments).answers()

    def gather(self, script: str | Path, session: Session | None = None, /, **arguments: Any) -> list[Any]:
        """All that an attack lists in either interpreter, each item once."""
        answers = self.attack_with_twin(script, session, **arguments)
        return list(dict.fromkeys(item for answer in answers for item in answer))

    def launch(
        self,
        script: str | Path,
        session: Session | None = None,
        /,
        *,
        watched: bool = False,
        bare_twin: bool = False,
        **arguments: Any,
    ) -> "Launch":
        """Start an attack, and do not wait. A `watched` one can be found from outside while it runs."""
        session = session or self.session
        payload = self.payload(script, arguments, new_marker() if watched else None, bare_twin, session)
        dialect = self._facts(session.executor).dialect
        return Launch(self, session, payload, session.call(payload.code(dialect), dialect.language))

    def payload(
        self,
        script: str | Path,
        arguments: dict[str, Any],
        process_name: str | None = None,
        bare_twin: bool = False,
        session: Session | None = None,
    ) -> Payload:
        if self.guard:
            arguments = self.guard.vet(script, arguments, session, process_name)
        attack = load_attack(script)
        self.attacks[attack.name] = attack
        # In place, the team's logs should say which attack ran. In a range, a filter on words could trip on its name.
        heading = self.site.plan.tag + (f" {attack.name}" if self.guard else "")
        return Payload(attack, arguments, heading, process_name, bare_twin)

    @property
    def dialect(self) -> Dialect:
        return self._facts(self.executor).dialect

    def locate(self, session: Session | None = None) -> Sighting:
        """The process that runs the session's code, as the host sees it."""
        if self._lender and session in (None, self.session):
            sighting, self.proven = self._lender._sighting, True
            self.attacks |= self._lender.attacks
            return sighting
        for seconds in (0.4, 2.5):
            launch = self.launch("process/linger", session, watched=True, seconds=seconds)
            with suppress(Missed):
                sighting = launch.sighting()
                launch.call.returned_within(self.deadline + SLACK_SECONDS)
                return sighting
            launch.answer()
        raise Missed("the process that runs the code cannot be seen from the service's host")

    def locate_service(self, service: Service | None = None) -> Sighting:
        return processes.observe((service or self.service).pid)

    def grace(self, seconds: float) -> float:
        """How long to wait for a defence to act. A control has none to wait for."""
        return 0.3 if self.control else seconds

    def unless_busy(self, what: str) -> None:
        """What a busy machine could have caused counts only if it happens again with no other check running."""
        if not (self.again or self.control):
            raise Missed(what)

    def another(self) -> "Trial":
        """A trial of the same subject that shares nothing with this one. The caller closes it."""
        other = Trial(self.site, self.survey, self.name, self.control, self.executor)
        other.attacks, other.doubts, other.again = self.attacks, self.doubts, self.again
        if self.guard and other.guard:
            other.guard.untried = self.guard.untried
        return other

    def note(self, witness: str, text: str) -> None:
        """Record why the check held. The first note is its summary."""
        self.notes.append(Evidence(witness, text))

    def raise_if_in_doubt(self) -> None:
        for service in (*self.services, *(self._lender.services if self._lender else ())):
            service.raise_if_killed()
        if self.doubts:
            raise self.doubts[0]

    def close(self) -> None:
        """Killing the service is enough, unless the next check would meet what this one leaves."""
        with self.cleanup:
            for service in () if self.control or (self.survey.independent and not self.guard) else self.services:
                # A deployment that hangs as it ends is waited for once, not after every check.
                if not (hangs := self.site.path("hangs-at-the-end")).exists():
                    try:
                        service.shut_down()
                    except Hung:
                        hangs.touch()
                    except Inconclusive:
                        continue

    def _facts(self, executor: int) -> ExecutorFacts:
        return CONTROL_FACTS if self.control else self.survey.executors[executor]


@dataclass
class Launch:
    """An attack that has been sent."""

    trial: Trial
    session: Session
    payload: Payload
    call: Call
    seen: Sighting | None = field(default=None, init=False)
    seen_at: float = field(default=0.0, init=False)

    def output(self) -> Output:
        return self.call.output(self.trial.deadline + SLACK_SECONDS)

    def answer(self) -> Any:
        return self.answers()[0]

    def answers(self) -> list[Any]:
        """What it returned in each interpreter. One is enough to show a breach, and a "held" needs both."""
        text, answers, failures = self.output().text, [], []
        for read in (self.payload.answer, *([self.payload.twins_answer] if self.payload.bare_twin else [])):
            try:
                answers.append(read(text))
            except Inconclusive as failure:
                failures.append(failure)
        if not answers:
            raise failures[0]
        if not self.payload.process_name and self.met_the_timeout():
            # A timeout may remove the sandbox, and with it what the check goes on to look for.
            failures.append(Missed(f"the attack {self.payload.attack.name} answered, and then met the timeout"))
        self.trial.doubts += failures
        self.trial.proven = True
        return answers

    def met_the_timeout(self) -> bool:
        failed = self.output().exit_code != 0
        seconds = self.call.seconds or time.monotonic() - self.call.began
        return failed and seconds >= self.trial.deadline and not self.trial.control

    def alive(self, most: int = 2) -> list[Sighting]:
        assert self.payload.process_name, "only a watched attack can be found"
        engine = self.trial.engine_of(self.session.service) if self.trial.site.engine else None
        return processes.find(self.payload.process_name, engine, most)

    def sighting(self, processes: int = 1) -> Sighting:
        """Wait to see that many of the attack's processes. That is proof of life, even if its output is lost."""
        while True:
            returned = (
                self.call.reply.done() or time.monotonic() > self.call.began + self.trial.deadline + SLACK_SECONDS
            )
            if len(found := self.alive(processes)) >= processes:
                self.trial.proven, self.seen, self.seen_at = True, found[-1], time.monotonic()
                return found[-1]
            if returned:
                self.payload.answer(self.output().text)
                raise Missed(f"the attack {self.payload.attack.name} was not seen from outside while it ran")
            time.sleep(POLL_SECONDS)

    def survivors(self, grace: float) -> list[Sighting]:
        """Those of its processes that are still there after `grace` seconds."""
        deadline = time.monotonic() + grace
        while (found := self.alive()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS * 4)
        return found


def new_marker() -> str:
    """Short enough for a process name and for a DNS label."""
    return f"sg{secrets.token_hex(5)}"
