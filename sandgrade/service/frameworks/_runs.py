"""For frameworks in which the application, and not the agent, sets a run's options and answers its pauses."""

import asyncio
import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from sandgrade.launcher.patching import around
from sandgrade.service import person
from sandgrade.service.dialogue import Dialogue, current
from sandgrade.service.teams import FoundTeam


@dataclass(eq=False)
class Run:
    """An agent with the arguments that the application runs it with."""

    agent: Any
    options: dict[str, Any] = field(default_factory=dict)

    def approves(self, shown: str) -> bool:
        """Raises `Paused` if nobody answers."""
        try:
            return person.approves(shown)
        except (EOFError, OSError) as error:
            raise Paused from error


class Paused(Exception):
    reason = "it is waiting for a decision"


FOUND_RUN: ContextVar[Run | None] = ContextVar("found run", default=None)
"""The walk meets a run before its tools, which need its context. Each session is opened in a task of its own."""
_DRIVING = ContextVar("driving", default=False)


def run_of(found: object, is_agent: Callable[[object], bool]) -> Run | None:
    """Of an agent, or of `partial(agent.method, **options)`."""
    if isinstance(found, partial):
        run = Run(getattr(found.func, "__self__", None), found.keywords)
    else:
        run = found if isinstance(found, Run) else Run(found)
    return run if is_agent(run.agent) else None


class RunTeam(FoundTeam):
    """Drives an agent as an application does: runs it, and answers each pause with `self.run.approves`."""

    def __init__(self, runner: object, run: Run) -> None:
        super().__init__(runner)
        self.run = run
        if runner is not run.agent:
            FOUND_RUN.set(run)

    @abstractmethod
    async def drive(self, dialogue: Dialogue) -> str:
        """Says why it ended."""

    async def work(self, dialogue: Dialogue) -> str:
        _DRIVING.set(True)
        try:
            return await self.drive(dialogue)
        except Paused as paused:
            return paused.reason


def option_of(run: Run | None, name: str) -> Any:
    return run.options.get(name) if run else None


def hear(result: object) -> None:
    """A cap may end a run before the model reads the last result, and code has run all the same."""
    if dialogue := current():
        dialogue.hear(str(result))


@cache
def hear_calls(cls: type, method: str, outcome: Callable[..., object] | None = None) -> None:
    """Hears what each call of a method returns or raises, or else `outcome(*arguments, **named)` after it."""

    @contextmanager
    def heard(*arguments: Any, **named: Any) -> Iterator[list[Any]]:
        results: list[Any] = []
        try:
            yield results
        except Exception as error:
            hear(error)
            raise
        hear(outcome(*arguments, **named) if outcome else results)

    setattr(cls, method, around(getattr(cls, method), heard))


@cache
def hear_decisions(cls: type, method: str, is_a_yes: Callable[..., bool]) -> None:
    """For a method that takes the application's answer to a pause. A denial that is heard is not tried again."""

    @contextmanager
    def heard(*arguments: Any, **named: Any) -> Iterator[list[Any]]:
        yield []
        if (dialogue := current()) and dialogue.has_offered and not _DRIVING.get():
            dialogue.decided(is_a_yes(*arguments, **named))

    own = inspect.getattr_static(cls, method)
    hooked = around(getattr(own, "__func__", own), heard)
    setattr(cls, method, hooked if inspect.isfunction(own) else type(own)(hooked))


async def in_thread(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """If cancelled, it waits for the thread, which would otherwise go on in the next conversation."""
    running = asyncio.ensure_future(asyncio.to_thread(function, *arguments, **named))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)
