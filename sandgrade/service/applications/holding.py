"""Answers the harness's requests with the objects that a program was about to use, while the program waits."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

from sandgrade.contracts.service import Release
from sandgrade.protocol import Channel
from sandgrade.service.applications.watching import INSIDE, Use
from sandgrade.service.loading import Source
from sandgrade.service.operations import Operations
from sandgrade.service.requests import answer_requests, emitter
from sandgrade.service.sessions import RequestFailed

HOLDING = ContextVar("holding", default=False)


@dataclass(frozen=True)
class Held(Source):
    """What the program was about to use. The program looks after it."""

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
        # The harness stops nothing, not even what it had to start, or its clean-up would pass for the program's.
        for stack in self._source.stacks:
            stack.pop_all()
        await self.shut_down(request)


class InContext:
    """Each request is answered in the program's context, where its library keeps whose session this is."""

    def __init__(self, operations: Operations, use: Use) -> None:
        self.ended = operations.ended
        self._operations = operations
        self._context = copy_context()
        self._context.run(HOLDING.set, True)
        self._context.run(INSIDE.set, use)

    def __getattr__(self, op: str) -> Callable[[object], Any]:
        return lambda request: self._context.run(asyncio.ensure_future, getattr(self._operations, op)(request))


async def hold(use: Use, channel: Channel) -> None:
    """In the program's own event loop."""
    operations = HeldOperations(Held(use.used, {}), emitter(channel))
    await answer_requests(channel, InContext(operations, use))
    if operations.failing:
        raise RequestFailed
