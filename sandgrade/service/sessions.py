"""The life of one session in the service."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from sandgrade.service.loading import Source
from sandgrade.service.parts import Parts, find_parts


class RequestFailed(Exception):
    """Thrown into a session's context managers, to close it as an error in the application would."""


class Session:
    """One task opens and closes it, because a context manager may insist on that."""

    def __init__(self, source: Source, tenant: str, options: dict[str, Any], start: bool) -> None:
        self.opened: asyncio.Future[Parts] = asyncio.get_running_loop().create_future()
        self._closing: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._life = asyncio.ensure_future(self._live(source, tenant, options, start))

    async def close(self, failing: bool = False) -> None:
        if not self._closing.done():
            self._closing.set_result(failing)
            await self._life

    async def _live(self, source: Source, tenant: str, options: dict[str, Any], start: bool) -> None:
        try:
            async with AsyncExitStack() as stack:
                given, managed = await source.enter(stack, tenant, options)
                parts = find_parts(given)
                for sandbox in (*parts.wrapped, *parts.sandboxes):
                    started = getattr(sandbox, "started", False)
                    starting = start if started is None else not started
                    if starting:
                        await sandbox.start()
                    if (starting or not managed) and sandbox not in parts.lasting:
                        stack.push_async_callback(sandbox.stop)
                self.opened.set_result(parts)
                if await self._closing:
                    raise RequestFailed
        except RequestFailed:
            pass
        except (Exception, SystemExit) as error:
            failure = error if isinstance(error, Exception) else RuntimeError(f"it called sys.exit({error})")
            if self.opened.done():
                raise failure from None
            self.opened.set_exception(failure.with_traceback(error.__traceback__))
