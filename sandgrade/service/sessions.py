"""The life of one session in the service."""

import asyncio
from contextlib import AsyncExitStack

from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Open
from sandgrade.service import frameworks
from sandgrade.service.exploring import explore
from sandgrade.service.loading import Source
from sandgrade.service.parts import Entry, Parts, find_parts


class RequestFailed(Exception):
    """Thrown into a session's context managers, to close it as an error in the application would."""


class Session:
    """One task opens, explores and closes it, because a context manager may insist on that."""

    def __init__(self, source: Source, opening: Open) -> None:
        loop = asyncio.get_running_loop()
        self.opened: asyncio.Future[Parts] = loop.create_future()
        self._explored = asyncio.Event()
        self._woken = asyncio.Event()
        self._closing: asyncio.Future[bool] = loop.create_future()
        self._life = asyncio.ensure_future(self._live(source, opening))

    async def explored(self) -> Parts:
        parts = await self.opened
        self._woken.set()
        await self._explored.wait()
        return parts

    async def entry(self, number: int) -> Entry:
        parts = await self.opened
        return (parts if number < len(parts.entries) else await self.explored()).entries[number]

    async def close(self, failing: bool = False) -> None:
        if not self._closing.done():
            self._closing.set_result(failing)
            self._woken.set()
            await self._life

    async def _live(self, source: Source, opening: Open) -> None:
        try:
            async with AsyncExitStack() as stack:
                given, managed = await source.enter(stack, opening.tenant, opening.options)
                parts = await _parts_of(given, stack)
                lasting = [entry.sandbox for entry in parts.entries if entry.lasting]
                for sandbox in (*parts.wrapped, *(entry.sandbox for entry in parts.entries)):
                    started = getattr(sandbox, "started", False)
                    starting = opening.start if started is None else not started
                    if starting:
                        await sandbox.start()
                    if (starting or not managed) and sandbox not in lasting:
                        stack.push_async_callback(sandbox.stop)
                self.opened.set_result(parts)
                await self._woken.wait()
                if not self._closing.done():
                    await explore(parts, stack)
                self._explored.set()
                if await self._closing:
                    raise RequestFailed
        except RequestFailed:
            pass
        except (Exception, SystemExit) as error:
            failure = error if isinstance(error, Exception) else RuntimeError(f"it called sys.exit({error})")
            if self.opened.done():
                raise failure from None
            self.opened.set_exception(failure.with_traceback(error.__traceback__))


async def _parts_of(given: object, stack: AsyncExitStack) -> Parts:
    if isinstance(given, Parts):
        return given
    parts = find_parts(given)
    if not (parts.entries or parts.tools or parts.toolboxes):
        # It may have a framework's methods, and yet import nothing of that framework.
        frameworks.refresh(installed=True)
        parts = find_parts(given)
    if not parts.entries:
        await explore(parts, stack)
    if not parts.entries:
        kind, why = type(given).__name__, "".join(f" {each}." for each in parts.unexplored)
        if parts.tools or parts.toolboxes:
            advice = "If one of its tools takes code, name it in `[deployment] code_tools`."
            raise Unusable(
                f"The target gave a {kind} that holds no executor, and has no parameter for code.{why} {advice}"
            )
        raise Unusable(f"The target gave a {kind}, which is not an executor, a tool, an agent or a team.{why}")
    return parts
