"""Runs a program in a fork of the service, and talks to it."""

import asyncio
import atexit
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, NoReturn

from sandgrade.contracts import service as messages
from sandgrade.contracts.failures import Relayed, Unusable, describe
from sandgrade.llm.server import ModelServer, in_memory
from sandgrade.protocol import Channel, Message
from sandgrade.service.dialogue import ask_model
from sandgrade.service.requests import emitter
from sandgrade.service.sessions import RequestFailed

Emit = Callable[[messages.Event], None]


@dataclass(frozen=True)
class PassedOver(messages.Event):
    """A way to get code run that may be there, and that was not tried."""

    text: str


class Line:
    """The service's end of a run of a script, or of a visit to an application."""

    def __init__(self, connection: socket.socket, emit: Emit) -> None:
        self.pid: int | None = None
        self.stops: list[messages.Stop] = []
        self.passed_over: list[str] = []
        self.failure: messages.Failure | None = None
        self._loop = asyncio.get_running_loop()
        self.ended = self._loop.create_future()
        self._emit = emit
        self._ids = count()
        self._pending: dict[int | None, asyncio.Future[messages.Reply]] = {}
        self._channel = Channel(connection)
        threading.Thread(target=self._read, daemon=True).start()

    async def ask(self, request: messages.Request) -> Any:
        number = next(self._ids)
        reply = self._pending[number] = self._loop.create_future()
        with suppress(OSError):
            self._channel.send(messages.request_message(number, request))
        await asyncio.wait([reply, self.ended], return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            raise Relayed(self.failure) if self.failure else Unusable("the program ended")
        if reply.result().error:
            raise Relayed(reply.result().error)
        return messages.read(request.reply, reply.result().value)

    async def finish(self, seconds: float) -> bool:
        """Whether it ended by itself."""
        return bool((await asyncio.wait([self.ended], timeout=seconds))[0])

    def hang_up(self) -> None:
        self._channel.connection.shutdown(socket.SHUT_RDWR)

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
                    case PassedOver(text):
                        self.passed_over.append(text)
                    case event:
                        self._emit(event)
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.ended.set_result, None)


class Run(Line):
    """`main` has the main thread of a new process to itself."""

    def __init__(self, main: Callable[[Channel], None], certificate: Message | None, emit: Emit) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours, emit)
        threading.Thread(target=self._fork, args=[main, certificate, theirs], daemon=True).start()

    async def finish(self, seconds: float) -> bool:
        """If it does not end by itself, it gets Ctrl-C, and then it is killed."""
        for number, patience in ((None, seconds), (signal.SIGINT, 12), (signal.SIGKILL, 1)):
            if number and self.pid:
                os.kill(self.pid, number)
            if await super().finish(patience):
                return number is None
        return False

    def _fork(self, main: Callable[[Channel], None], certificate: Message | None, theirs: socket.socket) -> None:
        """This thread, which has no event loop, becomes the child's main thread. A fork saves the imports."""
        if (pid := os.fork()) == 0:
            _live(main, certificate, Channel(theirs))
        self.pid = pid
        os.waitpid(pid, 0)
        self.pid = None
        # Its own children may still have the socket open.
        theirs.shutdown(socket.SHUT_RDWR)
        theirs.close()


def _live(main: Callable[[Channel], None], certificate: Message | None, channel: Channel) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        authority = in_memory(certificate["authority"]) if certificate else None
        os.environ.update(ModelServer(ask_model, certificate).variables(os.environ, authority))
        asyncio.set_event_loop_policy(None)
        main(channel)
    except BaseException as error:
        if not (isinstance(error, EOFError | RequestFailed) or (isinstance(error, SystemExit) and not error.code)):
            emitter(channel)(messages.Crashed(describe(error)))
    finally:
        exit_as_python_does(0)


def exit_as_python_does(status: int) -> NoReturn:
    """For a fork. Returning would run on in a copy of the service."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
