"""One run of a script, in a process of its own, whose main thread it has to itself."""

import asyncio
import atexit
import os
import runpy
import signal
import sys
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from sandgrade.contracts.service import Crashed, Release, Stopped
from sandgrade.protocol import Channel, Message
from sandgrade.service.applications.commands import python_arguments
from sandgrade.service.applications.script_hooks import Watcher
from sandgrade.service.dialogue import ask_model
from sandgrade.service.failures import Unusable, describe
from sandgrade.service.loading import Source
from sandgrade.service.model.decoy import ModelDecoy
from sandgrade.service.operations import Operations
from sandgrade.service.requests import answer_requests, emitter
from sandgrade.service.sessions import RequestFailed

OPTIONS_WITH_A_VALUE = ("-W", "-X")


@dataclass(frozen=True)
class Held(Source):
    """What the script was about to use. The script looks after it."""

    stacks: list[AsyncExitStack] = field(default_factory=list)

    @property
    def shared(self) -> bool:
        return False

    @property
    def tenant_parameter(self) -> None:
        return None

    async def enter(self, stack: AsyncExitStack, tenant: str, options: dict[str, Any]) -> tuple[Any, bool]:
        self.stacks.append(stack)
        return self.value, True


class HeldOperations(Operations):
    _source: Held
    failing = False

    async def release(self, request: Release) -> None:
        self.failing = request.failing
        # The harness stops nothing, not even what it had to start, or its clean-up would pass for the script's.
        for stack in self._source.stacks:
            stack.pop_all()
        await self.shut_down(request)


def run_script(options: Message, stop: int | None, channel: Channel) -> NoReturn:
    """In a fresh fork. At the use numbered `stop`, the harness's requests are answered in the script's own loop."""

    emit = emitter(channel)

    async def hold(used: object) -> None:
        operations = HeldOperations(Held(used, {}), emit)
        await answer_requests(channel, operations)
        if operations.failing:
            raise RequestFailed

    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ.update(ModelDecoy(ask_model, options.get("certificate")).variables())
        Watcher(stop, hold, lambda found: emit(Stopped(found))).install()
        asyncio.set_event_loop_policy(None)
        _as_main(options["command"])
    except BaseException as error:
        if not (isinstance(error, EOFError | RequestFailed) or (isinstance(error, SystemExit) and not error.code)):
            emit(Crashed(describe(error)))
    finally:
        # What the interpreter does at its end. Returning would run on in a copy of the service.
        try:
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
        finally:
            os._exit(0)


def _as_main(command: list[str]) -> None:
    words = python_arguments(command)
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        words = words[2 if words[0] in OPTIONS_WITH_A_VALUE else 1 :]
    if not words or words in (["-m"], ["-c"]):
        raise Unusable(f"{' '.join(command)} is not a Python program. Name the one that it starts: python app.py")
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        exec(words[1], {"__name__": "__main__"})
    else:
        sys.argv = words
        sys.path.insert(0, str(Path(words[0]).resolve().parent))
        runpy.run_path(str(Path(words[0]).absolute()), run_name="__main__")
