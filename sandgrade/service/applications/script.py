"""A script as a deployment. A session is one run of it, which is held where it first uses the executor in question."""

import asyncio
import importlib
import os
import signal
import socket
import threading
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from sandgrade.protocol import REHEARSAL_STEPS, Channel, Message
from sandgrade.service import autogen_hooks, person
from sandgrade.service.applications.script_run import run_script
from sandgrade.service.failures import Relayed, Unusable
from sandgrade.service.loading import Source
from sandgrade.service.operations import Operations

END_SECONDS = 45
NOT_A_SCRIPT = "If it is a web service, describe it under `[deployment.web]`"


class Run:
    """The service's end of one run."""

    def __init__(self, options: Message, stop: int | None, emit: Callable[[Message], None]) -> None:
        self.pid: int | None = None
        self.stops: list[Message] = []
        self.failure: Message | None = None
        self._loop = asyncio.get_running_loop()
        self.ended = self._loop.create_future()
        self._emit = emit
        self._ids = count()
        self._pending: dict[int, asyncio.Future[Message]] = {}
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        threading.Thread(target=self._fork, args=[options, stop, theirs], daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    async def ask(self, op: str, **arguments: Any) -> Any:
        number = next(self._ids)
        reply = self._pending[number] = self._loop.create_future()
        with suppress(OSError):
            self._channel.send({"id": number, "op": op, **arguments})
        await asyncio.wait([reply, self.ended], return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            raise Relayed(self.failure) if self.failure else Unusable("the script ended")
        if "error" in reply.result():
            raise Relayed(reply.result()["error"])
        return reply.result()["value"]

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
                if "id" in message:
                    self._loop.call_soon_threadsafe(self._pending.pop(message["id"]).set_result, message)
                elif message["event"] == "stop":
                    self.stops.append(message["stop"])
                elif message["event"] == "failed":
                    self.failure = message["error"]
                else:
                    self._emit(message)
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.ended.set_result, None)


@dataclass
class Session:
    opening: Message
    stop: Message
    run: Run


class ScriptOperations:
    """`options` has the `command`. After a rehearsal it has the `stops` too, and the `executor` that a check is on."""

    def __init__(self, options: Message, emit: Callable[[Message], None]) -> None:
        with suppress(ImportError):
            importlib.import_module("autogen_agentchat.teams")
        importlib.import_module("autogen_core.models")
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        person.take_seat()
        autogen_hooks.replace_models()
        self._own = Operations(Source(None, {}), emit)
        self.ended = self._own.ended
        self._options = options
        self._emit = emit
        self._executors = [(stop, at) for stop in options.get("stops", ()) for at in range(len(stop["timeouts"]))]
        self._sessions: list[Session] = []

    def __getattr__(self, op: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._relay, op)

    async def rehearse(self, step: float) -> Message:
        """Let the script run its course, to learn where it uses what."""
        run = Run(self._options, None, self._emit)
        await asyncio.wait([run.ended], timeout=step)
        finished = await run.finish((REHEARSAL_STEPS - 1) * step if run.stops else 0.1)
        if run.stops:
            return {"stops": run.stops, "finished": finished, "failure": run.failure}
        if not finished:
            raise Unusable(f"it used no executor within {step:g} s. {NOT_A_SCRIPT}")
        raise Relayed(run.failure) if run.failure else Unusable("it ended, and had used no AutoGen executor")

    async def open(self, **opening: Any) -> Message:
        stop = self._executors[self._options["executor"]][0]
        self._sessions.append(session := Session(opening, stop, Run(self._options, stop["use"], self._emit)))
        number, stops = len(self._sessions) - 1, self._options["stops"]
        opened: Message = await session.run.ask("open", **opening)
        teams = [name for each in stops for name in each["classes"][len(each["timeouts"]) :]]
        return opened | {
            "number": number,
            "process": session.run.pid,
            "classes": [each["classes"][at] for each, at in self._executors] + teams,
            "timeouts": [each["timeouts"][at] for each, at in self._executors],
            "indirect": [each["indirect"][at] for each, at in self._executors],
        }

    async def close(self, session: int, failing: bool) -> None:
        run = self._sessions[session].run
        if not run.ended.done():
            with suppress(Unusable, Relayed):
                await run.ask("release", failing=failing)
            if await run.finish(END_SECONDS) and run.failure and not failing:
                raise Relayed(run.failure)

    async def shut_down(self) -> None:
        closing = [self.close(number, False) for number in range(len(self._sessions))]
        await asyncio.gather(*closing, return_exceptions=True)
        self.ended.set()

    async def _relay(self, op: str, **arguments: Any) -> Any:
        if "session" not in arguments:
            if op in ("cancel", "skip_time"):
                await asyncio.gather(
                    *(each.run.ask(op, **arguments) for each in self._sessions), return_exceptions=True
                )
            return await getattr(self._own, op)(**arguments)
        session = self._sessions[arguments["session"]]
        if "executor" in arguments:
            stop, arguments["executor"] = self._executors[arguments["executor"]]
            if stop is not session.stop:
                # The script uses that executor at another time, so the session goes on in another run.
                with suppress(Relayed):
                    await self.close(arguments["session"], failing=True)
                session.stop, session.run = stop, Run(self._options, stop["use"], self._emit)
                await session.run.ask("open", **session.opening)
        return await session.run.ask(op, **arguments | {"session": 0})
