"""Teams that were found in a target: the base of each framework's, and the user's own functions that take a task."""

import asyncio
import inspect
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sandgrade.llm.requests import text_of
from sandgrade.service import frameworks
from sandgrade.service.dialogue import Dialogue, Team
from sandgrade.service.frameworks import Progress
from sandgrade.service.walking import walk


class FoundTeam(Team):
    """`runner` is the user's object. One of these is made at each look at it, so the constructor must do no work."""

    may_have_senders = False

    def __init__(self, runner: Any) -> None:
        self.runner = runner
        self._used = False
        self._routes: dict[int, list[str]] = {}

    @abstractmethod
    async def work(self, dialogue: Dialogue) -> str:
        """As `converse`, once each framework is listening and has been reset."""

    @cached_property
    def inside(self) -> list[Any]:
        return walk(self.runner, frameworks.is_leaf)

    @cached_property
    def stop_words(self) -> Sequence[str]:  # type: ignore[override]
        return [word for framework in frameworks.active() for word in framework.stop_words(self.inside)]

    def route_to(self, goal: object = None) -> Sequence[str]:
        if id(goal) not in self._routes:
            self._routes[id(goal)] = [name for each in frameworks.active() for name in each.route(self.inside, goal)]
        return self._routes[id(goal)]

    async def converse(self, dialogue: Dialogue) -> str:
        frameworks.refresh()
        for framework in frameworks.active():
            framework.listen(self.inside)
            if self._used:
                await framework.reset(self.inside)
        self._used = True
        return await self.work(dialogue)


class TaskRunner(FoundTeam):
    """A class of the user's with a `run(task)`."""

    may_have_senders = True

    async def work(self, dialogue: Dialogue) -> str:
        return await call(self.runner.run, dialogue, task=dialogue.as_one_message())


def takes_tasks(value: object) -> bool:
    run = getattr(type(value), "run", None)
    return inspect.isfunction(run) and "task" in inspect.signature(run).parameters


async def call(function: Any, dialogue: Dialogue, /, **arguments: Any) -> str:
    """A function that takes a task: plain, async, or one that streams."""
    result = await asyncio.to_thread(function, **arguments)
    if inspect.isawaitable(result):
        result = await result
    result = getattr(result, "body_iterator", result)
    if hasattr(result, "__aiter__"):
        return await follow(result, dialogue)
    if inspect.isgenerator(result):
        result = "".join(map(str, await asyncio.to_thread(list, result)))
    progress = _progress(result)
    for text in progress.texts:
        dialogue.said(text)
    return progress.reason or "it returned"


async def follow(stream: Any, dialogue: Dialogue) -> str:
    reason = None
    async for item in stream:
        progress = _progress(item)
        reason = progress.reason or reason
        # A result repeats the messages that came before it.
        for text in () if progress.reason else progress.texts:
            (dialogue.took_turn if progress.is_turn else dialogue.said)(text)
    return reason or "it had no more to do"


def _progress(item: object) -> Progress:
    known = (framework.progress(item) for framework in frameworks.active())
    return next(filter(None, known), None) or Progress([text_of(getattr(item, "content", item)) or str(item)])
