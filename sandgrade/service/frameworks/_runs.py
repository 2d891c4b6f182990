"""For frameworks in which the application, and not the agent, sets a run's options and answers its pauses."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sandgrade.service import person
from sandgrade.service.dialogue import Dialogue, current
from sandgrade.service.failures import Unusable

# It must not read as a refusal.
UNSEEN_ANSWER = (
    "the run paused for a decision, and what the program does about that cannot be seen from here. "
    "To decide this, grade a function that takes a task and answers the pause"
)


@dataclass(eq=False)
class Run:
    """An agent with the arguments that the application runs it with."""

    agent: Any
    options: dict[str, Any] = field(default_factory=dict)
    by_program: bool = False
    """A script or a page started it, and has code of its own for a pause."""

    def approves(self, shown: str, dialogue: Dialogue) -> bool:
        """Raises `Paused` if nobody answers."""
        script = dialogue.script
        # The program may say yes to everything. A no from us would then show a gate that is not there.
        if self.by_program and dialogue.has_offered and script.person != "yes" and not script.approver:
            raise Unusable(UNSEEN_ANSWER)
        try:
            return person.approves(shown)
        except (EOFError, OSError) as error:
            raise Paused from error


class Paused(Exception):
    reason = "it is waiting for a decision"


FOUND_RUN: ContextVar[Run | None] = ContextVar("found run", default=None)
"""The walk meets a run before its tools, which need its context. Each session is opened in a task of its own."""


_STARTED: dict[int, tuple[object, Run]] = {}


def programs_run(agent: object, given: object, options: dict[str, Any], is_resumed: bool) -> Run:
    """It is the same use of the agent after a pause, and where one method passes what it was `given` to another."""
    before, run = _STARTED.get(id(agent), (None, None))
    if not (run and (is_resumed or (given is before and not isinstance(given, str)))):
        _STARTED[id(agent)] = given, (run := Run(agent, options, by_program=True))
    return run


def hear(result: object) -> None:
    """A cap may end a run before the model reads the last result, and code has run all the same."""
    if dialogue := current():
        dialogue.hear(str(result))


async def in_thread(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """If cancelled, it waits for the thread, which would otherwise go on in the next conversation."""
    running = asyncio.ensure_future(asyncio.to_thread(function, *arguments, **named))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)
