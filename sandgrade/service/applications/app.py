"""An application with a page as a deployment. One process serves every session, and a session is one visit."""

import json
import socket
import time
from functools import cached_property, partial

from sandgrade.contracts import service as messages
from sandgrade.contracts.application import Course, Place
from sandgrade.contracts.failures import Relayed
from sandgrade.protocol import REHEARSAL_STEPS, Message
from sandgrade.service.applications.app_run import run_app
from sandgrade.service.applications.findings import Findings
from sandgrade.service.applications.programs import Program
from sandgrade.service.applications.runs import Emit, Line, Run
from sandgrade.service.applications.visits import Errand, Toured

MOST_VISITS = 14
END_SECONDS = 45


class Application:
    def __init__(self, program: Program, options: Message, emit: Emit) -> None:
        self.stops = {place.use: place for place in messages.read(list[Place], options.get("stops", []))}
        self._program = program
        self._options = options
        self._emit = emit
        self._door, self._inner_door = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def start(self, use: int, tenant: str) -> Line:
        place = self.stops[use]
        return self._visit(Errand(tenant, place.choices, place.number), self._emit)

    def process_of(self, line: Line) -> int | None:
        return self._server.pid

    def is_shared(self, use: int) -> bool:
        return bool(self.stops[use].shared)

    async def end(self) -> None:
        self._door.shutdown(socket.SHUT_WR)
        if "_server" in vars(self):
            await self._server.finish(END_SECONDS)

    async def rehearse(self, step: float) -> tuple[Course, list[str]]:
        """The first visitor leaves the menus as they are, and each later one changes one more."""
        seconds = (REHEARSAL_STEPS - 0.5) * step
        deadline, findings, finished = time.monotonic() + seconds, Findings(), True
        for number in range(MOST_VISITS):
            if not (findings.waiting and finished and (left := deadline - time.monotonic()) > step / 2):
                break
            choices, events = findings.waiting.pop(0), list[messages.Event]()
            visit = self._visit(Errand(f"visitor{number}", choices, seconds=left - step / 2), events.append)
            finished = await visit.finish(left)
            if visit.failure and not (findings.places or visit.stops):
                raise Relayed(visit.failure)
            findings.add(choices, visit, next((each for each in events if isinstance(each, Toured)), None))
        await (self.end() if finished else self._server.finish(0))
        if not findings.places:
            raise findings.why_nothing(seconds)
        return Course(findings.places, finished, findings.failure), findings.not_tried()

    @cached_property
    def _server(self) -> Run:
        main = partial(run_app, self._program, self._options.get("inputs", {}), self._inner_door)
        return Run(main, self._options.get("certificate"), self._emit)

    def _visit(self, errand: Errand, emit: Emit) -> Line:
        server = self._server
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._door, [json.dumps(vars(errand)).encode()], [theirs.fileno()])
        visit = Line(ours, emit)

        def abandon(ended: object) -> None:
            if not visit.ended.done():
                visit.failure = server.failure or messages.Failure("Unusable", "the application ended")
                visit.hang_up()

        server.ended.add_done_callback(abandon)
        return visit
