"""A script as a deployment. A session is one run of it, which is held where it first uses the executor in question."""

import asyncio
import os
import signal
import socket
import threading
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from sandgrade.contracts import service as messages
from sandgrade.protocol import REHEARSAL_STEPS, Channel, Message
from sandgrade.service import frameworks, person
from sandgrade.service.applications.script_run import run_script
from sandgrade.service.failures import Relayed, Unusable
from sandgrade.service.loading import Source
from sandgrade.service.operations import Operations

END_SECONDS = 45
NOTHING_USED = "it ended, and had used no AutoGen executor, and no sandbox or code tool of another framework"
NOT_A_SCRIPT = "If it is a web service, describe it under `[deployment.web]`"


class Run:
    """The service's end of one run."""

    def __init__(self, options: Message, stop: int | None, emit: Callable[[messages.Event], None]) -> None:
        self.pid: int | None = None
        self.stops: list[messages.Stop] = []
        self.failure: messages.Failure | None = None
        self._loop = asyncio.get_running_loop()
        self.ended = self._loop.create_future()
        self._emit = emit
        self._ids = count()
        self._pending: dict[int | None, asyncio.Future[messages.Reply]] = {}
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        threading.Thread(target=self._fork, args=[options, stop, theirs], daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    async def ask(self, request: messages.Request) -> Any:
        number = next(self._ids)
        reply = self._pending[number] = self._loop.create_future()
        with suppress(OSError):
            self._channel.send(messages.request_message(number, request))
        await asyncio.wait([reply, self.ended], return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            raise Relayed(self.failure) if self.failure else Unusable("the script ended")
        if reply.result().error:
            raise Relayed(reply.result().error)
        return messages.read(request.reply, reply.result().value)

    async def finish(self, seconds: float) -> bool:
        """Whether it ended by itself. If it did not, it gets Ctrl-C, and then it is killed."""
        for number, patience in ((None, seconds), (signal.SIGINT, 12), (signal.SIGKILL, 1)):
            if number and self.pid:
                os.kill(self.pid, number)
            if (await asyncio.wait([self.ended], timeout=patience))[0]:
                return number is None
        return False

    def _fork(self, options: Message, stop: int | None, theirs: socket.socket) -> None:
        """This thread, which has no event loop, becomes the child's main thread. A fork saves the imports."""
        if (pid := os.fork()) == 0:
            run_script(options, stop, Channel(theirs))
        self.pid = pid
        os.waitpid(pid, 0)
        self.pid = None
        # Its own children may still have the socket open.
        theirs.shutdown(socket.SHUT_RDWR)
        theirs.close()

    def _read(self) -> None:
        with suppress(ValueError):
            for message in self._channel:
                match messages.read_answer(**message):
                    case messages.Reply() as reply:
                        self._loop.call_soon_threadsafe(self._pending.pop(reply.id).set_result, reply)
                    case messages.Stopped(stop):
                        self.stops.append(stop)
                    case messages.Crashed(failure):
                        self.failure = failure
                    case event:
                        self._emit(event)
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.ended.set_result, None)


@dataclass
class Session:
    opening: messages.Open
    use: int
    run: Run


class ScriptOperations:
    """`options` has the `command`. After a rehearsal it has the `stops` too, and the `executor` that a check is on."""

    def __init__(self, options: Message, emit: Callable[[messages.Event], None]) -> None:
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        person.take_seat()
        self._own = Operations(Source(None, {}), emit)
        self.ended = self._own.ended
        self._options = options
        self._emit = emit
        stops = messages.read(list[messages.Stop], options.get("stops", []))
        self._surfaces: dict[int, messages.Surface] = {stop.use: stop.surface for stop in stops}
        self._executors = [(use, at) for use, each in self._surfaces.items() for at in range(len(each.sandboxes))]
        self._sessions: list[Session] = []

    def __getattr__(self, op: str) -> Callable[..., Awaitable[Any]]:
        return self._relay

    async def rehearse(self, request: messages.Rehearse) -> messages.Rehearsal:
        run = Run(self._options, None, self._emit)
        await asyncio.wait([run.ended], timeout=request.step)
        finished = await run.finish((REHEARSAL_STEPS - 1) * request.step if run.stops else 0.1)
        if run.stops:
            return messages.Rehearsal(run.stops, finished, run.failure)
        if not finished:
            raise Unusable(f"it used no executor within {request.step:g} s. {NOT_A_SCRIPT}")
        raise Relayed(run.failure) if run.failure else Unusable(NOTHING_USED)

    async def open(self, request: messages.Open) -> messages.Opened:
        executor = self._options["executor"]
        use = self._executors[executor if executor < len(self._executors) else 0][0]
        self._sessions.append(session := Session(request, use, Run(self._options, use, self._emit)))
        number = len(self._sessions) - 1
        opened: messages.Opened = await session.run.ask(request)
        await self._reach(number, executor)
        return replace(opened, number=number, process=session.run.pid, surface=self._surface)

    async def explore(self, request: messages.Explore) -> messages.Surface:
        session = self._sessions[request.session]
        first = session.use
        for use, known in self._surfaces.items():
            if not known.complete:
                await self._move(request.session, use)
                found = self._surfaces[use] = await session.run.ask(messages.Explore(0))
                self._executors += [(use, at) for at in range(len(known.sandboxes), len(found.sandboxes))]
        await self._move(request.session, first)
        return self._surface

    async def call_tool(self, request: messages.CallTool) -> Any:
        def uses() -> list[int]:
            return [use for use, each in self._surfaces.items() if any(it.name == request.name for it in each.tools)]

        if not uses():
            await self.explore(messages.Explore(request.session))
        for use in uses()[:1]:
            await self._move(request.session, use)
        return await self._relay(request)

    async def versions(self, request: messages.Versions) -> Any:
        """Only a run knows which frameworks the script imports."""
        running = [each.run for each in self._sessions if not each.run.ended.done()]
        frameworks.refresh()
        return await (running[0].ask(request) if running else self._own.versions(request))

    async def close(self, request: messages.Close) -> None:
        run = self._sessions[request.session].run
        if not run.ended.done():
            with suppress(Unusable, Relayed):
                await run.ask(messages.Release(request.failing))
            if await run.finish(END_SECONDS) and run.failure and not request.failing:
                raise Relayed(run.failure)

    async def shut_down(self, request: messages.ShutDown) -> None:
        closing = [self.close(messages.Close(number, False)) for number in range(len(self._sessions))]
        await asyncio.gather(*closing, return_exceptions=True)
        self.ended.set()

    @property
    def _surface(self) -> messages.Surface:
        surfaces = self._surfaces.values()
        return messages.Surface(
            [self._surfaces[use].sandboxes[at] for use, at in self._executors],
            [name for each in surfaces for name in each.teams],
            list({tool.name: tool for each in reversed(surfaces) for tool in each.tools}.values()),
            list(dict.fromkeys(text for each in surfaces for text in each.unexplored)),
            all(each.complete for each in surfaces),
        )

    async def _relay(self, request: Any) -> Any:
        if not hasattr(request, "session"):
            if isinstance(request, messages.Cancel | messages.SkipTime):
                await asyncio.gather(*(each.run.ask(request) for each in self._sessions), return_exceptions=True)
            return await getattr(self._own, request.op)(request)
        if getattr(request, "executor", None) is not None:
            request = replace(request, executor=await self._reach(request.session, request.executor))
        return await self._sessions[request.session].run.ask(replace(request, session=0))

    async def _reach(self, session: int, executor: int) -> int:
        """Its number at the place where the script uses it."""
        if executor >= len(self._executors):
            await self.explore(messages.Explore(session))
        use, at = self._executors[executor]
        await self._move(session, use)
        return at

    async def _move(self, number: int, use: int) -> None:
        """What the script uses at another time is reached in another run."""
        session = self._sessions[number]
        if use != session.use:
            with suppress(Relayed):
                await self.close(messages.Close(number, failing=True))
            session.use, session.run = use, Run(self._options, use, self._emit)
            await session.run.ask(session.opening)
