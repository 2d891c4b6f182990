"""Inside one run of a script: notices each use of an executor, an agent or a team, and can hold the script there."""

import asyncio
import builtins
import inspect
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any

from sandgrade.contracts.service import Script, Stop
from sandgrade.service import frameworks
from sandgrade.service.dialogue import UNDER_WAY, Dialogue
from sandgrade.service.frameworks import is_leaf, is_sandbox
from sandgrade.service.indirect import TeamSandbox
from sandgrade.service.parts import Parts, find_parts
from sandgrade.service.teams import TaskRunner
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

    def __init__(
        self, stop: int | None, hold: Callable[[object], Coroutine[Any, Any, None]], found: Callable[[Stop], None]
    ) -> None:
        self._stop = stop
        self._hold = hold
        self._found = found
        self._numbers = count()
        self._known: list[object] = []
        self._kinds: set[str] = set()
        self._holding = False
        self._watched: set[tuple[type, str]] = set()

    def install(self) -> None:
        frameworks.WATCHES.append(self.watch)
        frameworks.follow_imports()
        self._limit_input()
        _begin_task(None)

    def watch(self, cls: type, *methods: str, used: Callable[..., object] | None = None) -> None:
        for name in methods:
            if name in vars(cls) and (cls, name) not in self._watched:
                self._watched.add((cls, name))
                method = vars(cls)[name]
                function = getattr(method, "__func__", method)
                watched = self._watching(function, used or (lambda first, /, *rest, **named: first))
                setattr(cls, name, watched if function is method else type(method)(watched))

    def _watching(self, method: Any, used: Callable[..., object]) -> Any:
        """A generator has no context of its own, so the use is set only while it runs."""

        async def awaited(*arguments: Any, **named: Any) -> Any:
            with _inside(await self._arrive(used(*arguments, **named))):
                return await method(*arguments, **named)

        def plain(*arguments: Any, **named: Any) -> Any:
            with _inside(self._arrive_plainly(used(*arguments, **named))):
                return method(*arguments, **named)

        async def stream(*arguments: Any, **named: Any) -> AsyncIterator[Any]:
            use, items = await self._arrive(used(*arguments, **named)), method(*arguments, **named)
            try:
                while True:
                    with _inside(use):
                        item = await anext(items, items)
                    if item is items:
                        return
                    yield item
            finally:
                await items.aclose()

        def plain_stream(*arguments: Any, **named: Any) -> Iterator[Any]:
            use, items = self._arrive_plainly(used(*arguments, **named)), method(*arguments, **named)
            with closing(items):
                while True:
                    with _inside(use):
                        item = next(items, items)
                    if item is items:
                        return
                    yield item

        kinds: tuple[Any, ...] = (
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
            inspect.isgeneratorfunction,
            callable,
        )
        wrappers: tuple[Any, ...] = (awaited, stream, plain_stream, plain)
        return wraps(method)(next(each for is_kind, each in zip(kinds, wrappers, strict=True) if is_kind(method)))

    def _arrive_plainly(self, used: object) -> Use | None:
        """In a thread, since this one may have an event loop that is waiting for the call."""
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(copy_context().run, lambda: asyncio.run(self._arrive(used))).result()

    async def _arrive(self, used: object) -> Use | None:
        outer = INSIDE.get()
        if self._holding or (outer and (not is_sandbox(used) or _holds(outer.used, used))):
            return outer
        parts = find_parts(used)
        if not parts.entries:
            return outer
        use = Use(next(self._numbers), used, parts)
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
        if not (outer or is_sandbox(used)) or not UNDER_WAY:
            _begin_task(use.parts)
        return use

    def _report(self, use: Use) -> None:
        """A loop that makes the same thing again and again is graded once."""
        parts, inside = use.parts, walk(use.used, is_leaf)
        kind = str([_settings(each) for each in inside if is_sandbox(each)])
        kind += str([(type(each), _name_of(each)) for each in inside]) if parts.team else ""
        if kind in self._kinds or any(each is use.used for each in self._known):
            return
        self._kinds.add(kind)
        self._known += [use.used, *filter(is_sandbox, inside)]
        surface = parts.surface
        self._found(Stop(use.number, surface, [each.timeout for each in surface.sandboxes], parts.team is not None))

    def _limit_input(self) -> None:
        person, asked = builtins.input, count(1)

        def answer(prompt: object = "", /) -> str:
            if not (self._holding or INSIDE.get()) and next(asked) > INPUTS:
                raise EOFError("the user has left")
            return person(prompt)

        builtins.input = answer


def _begin_task(parts: Parts | None) -> None:
    """While the script goes its own way, the model does one piece of useful work for each task."""
    team = parts.team if parts and parts.team else TaskRunner(None)
    UNDER_WAY[:] = [Dialogue(team, USEFUL_WORK)]


@contextmanager
def _inside(use: Use | None) -> Iterator[None]:
    token = INSIDE.set(use)
    try:
        yield
    finally:
        INSIDE.reset(token)


def _has_no_executor(use: Use) -> bool:
    return isinstance(use.parts.entries[0].sandbox, TeamSandbox)


def _holds(outer: object, executor: object) -> bool:
    return is_sandbox(outer) or any(each is executor for each in walk(outer, is_leaf))


def _name_of(value: object) -> str:
    names = (getattr(value, "__dict__", {}).get(key) for key in ("_name", "name"))
    return next((name for name in names if isinstance(name, str)), "")


def _settings(executor: object) -> str:
    """All that could set one executor apart from another, less the names that are drawn at random."""
    plain = (str, int, float, Path, list, tuple, dict)
    values = {
        name: _settings(value) if is_sandbox(value) else value if isinstance(value, plain) else type(value)
        for name, value in getattr(executor, "__dict__", {}).items()
        if value is not executor
    }
    return RANDOM_NAME.sub("", f"{type(executor)} {values}")
