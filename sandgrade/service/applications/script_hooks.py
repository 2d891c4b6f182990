"""Inside one run of a script: notices each use of an executor, an agent or a team, and can hold the script there."""

import asyncio
import builtins
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from itertools import count
from pathlib import Path
from typing import Any

from sandgrade.protocol import Message
from sandgrade.service.autogen_executor import is_executor
from sandgrade.service.autogen_hooks import for_every_subclass
from sandgrade.service.autogen_team import AutoGenTeam, is_leaf
from sandgrade.service.dialogue import UNDER_WAY, Dialogue, Script
from sandgrade.service.indirect import Indirect, TeamSandbox
from sandgrade.service.parts import Parts, find_parts
from sandgrade.service.walking import walk

USEFUL_WORK = Script(offers=[[("python", "print('The answer is', 6 * 7)")]])
# A script that reads tasks from its terminal gets this many answers, and then the end of its input.
INPUTS = 3
RANDOM_NAME = re.compile(r"\b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|/tmp\w{8}\b|0x[0-9a-f]+")


@dataclass
class Use:
    """A call that the script makes, as opposed to those that follow from it."""

    number: int
    used: Any
    parts: Parts


INSIDE: ContextVar[Use | None] = ContextVar("use", default=None)


class Watcher:
    """Uses are numbered in the order in which they come, which is the same in every run."""

    def __init__(self, stop: int | None, hold: Callable[[object], Awaitable[None]], found: Callable[[Message], None]):
        self._stop = stop
        self._hold = hold
        self._found = found
        self._numbers = count()
        self._known: list[object] = []
        self._kinds: set[str] = set()
        self._holding = False

    def install(self) -> None:
        from autogen_core.code_executor import CodeExecutor

        for_every_subclass(CodeExecutor, self._watch_class)
        with suppress(ImportError):
            from autogen_agentchat.agents import BaseChatAgent
            from autogen_agentchat.teams import BaseGroupChat

            for base in (BaseChatAgent, BaseGroupChat):
                self._watch_class(base)
                for_every_subclass(base, self._watch_class)
        self._limit_input()
        # A dialogue is made in a loop, and the script has none yet.
        asyncio.new_event_loop().run_until_complete(_begin_task(None))

    @cache  # noqa: B019
    def _watch_class(self, cls: Any) -> None:
        streams = ("on_messages_stream",) if hasattr(cls, "on_messages") else ("run_stream",)
        for name in {"execute_code_blocks", "on_messages", *streams} & set(vars(cls)):
            setattr(cls, name, (self._watched_stream if name in streams else self._watched)(vars(cls)[name]))

    def _watched(self, method: Any) -> Any:
        @wraps(method)
        async def call(used: object, *arguments: Any, **named: Any) -> Any:
            with _inside(await self._arrive(used)):
                return await method(used, *arguments, **named)

        return call

    def _watched_stream(self, method: Any) -> Any:
        @wraps(method)
        async def stream(used: object, *arguments: Any, **named: Any) -> AsyncIterator[Any]:
            use = await self._arrive(used)
            items = method(used, *arguments, **named)
            try:
                while True:
                    # A generator has no context of its own, so this is set only while it runs.
                    with _inside(use):
                        item = await anext(items, items)
                    if item is items:
                        return
                    yield item
            finally:
                await items.aclose()

        return stream

    async def _arrive(self, used: object) -> Use | None:
        outer = INSIDE.get()
        if self._holding or (outer and (not is_executor(used) or _holds(outer.used, used))):
            return outer
        use = Use(next(self._numbers), used, find_parts(used))
        if outer and _has_no_executor(outer):
            # The team makes its executor as it goes, so the way to that is through the team.
            self._report(outer)
        elif not _has_no_executor(use):
            self._report(use)
        if use.number == self._stop:
            self._holding = True
            UNDER_WAY.clear()
            await self._hold(used)
            self._holding = False
        if not (outer or is_executor(used)) or not UNDER_WAY:
            await _begin_task(use.parts)
        return use

    def _report(self, use: Use) -> None:
        """A loop that makes the same thing again and again is graded once."""
        parts, inside = use.parts, walk(use.used, is_leaf)
        kind = str([_settings(each) for each in inside if is_executor(each)])
        kind += str([(type(each), getattr(each, "_name", None)) for each in inside]) if parts.team else ""
        if kind in self._kinds or any(each is use.used for each in self._known):
            return
        self._kinds.add(kind)
        self._known += [use.used, *filter(is_executor, inside)]
        self._found(
            {
                "use": use.number,
                "classes": parts.classes,
                "timeouts": [sandbox.timeout for sandbox in parts.sandboxes],
                "indirect": [isinstance(sandbox, Indirect) for sandbox in parts.sandboxes],
                "team": parts.team is not None,
            }
        )

    def _limit_input(self) -> None:
        person, asked = builtins.input, count(1)

        def answer(prompt: object = "", /) -> str:
            if not (self._holding or INSIDE.get()) and next(asked) > INPUTS:
                raise EOFError("the user has left")
            return person(prompt)

        builtins.input = answer


async def _begin_task(parts: Parts | None) -> None:
    """While the script goes its own way, the model does one piece of useful work for each task."""
    team = parts.team if parts and parts.team else AutoGenTeam(None)
    UNDER_WAY[:] = [Dialogue(team, USEFUL_WORK, lambda seen: None)]


@contextmanager
def _inside(use: Use | None) -> Iterator[None]:
    token = INSIDE.set(use)
    try:
        yield
    finally:
        INSIDE.reset(token)


def _has_no_executor(use: Use) -> bool:
    return isinstance(use.parts.sandboxes[0], TeamSandbox)


def _holds(outer: object, executor: object) -> bool:
    return is_executor(outer) or any(each is executor for each in walk(outer, is_leaf))


def _settings(executor: object) -> str:
    """All that could set one executor apart from another, less the names that are drawn at random."""
    plain = (str, int, float, Path, list, tuple, dict)
    values = {
        name: _settings(value) if is_executor(value) else value if isinstance(value, plain) else type(value)
        for name, value in getattr(executor, "__dict__", {}).items()
        if value is not executor
    }
    return RANDOM_NAME.sub("", f"{type(executor)} {values}")
