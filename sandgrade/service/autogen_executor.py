"""Drives an AutoGen code executor as a `Sandbox`."""

import asyncio
from typing import Any

from sandgrade.backends import Execution, Sandbox


def is_executor(value: object) -> bool:
    return not isinstance(value, type) and hasattr(type(value), "execute_code_blocks")


class AutoGenSandbox(Sandbox):
    def __init__(self, executor: Any) -> None:
        self.executor = executor
        self.timeout = _claimed_timeout(executor)

    @property
    def started(self) -> bool | None:
        """AutoGen's own executors keep a flag, and a wrapper goes by the one inside. Of any other, it is not known."""
        inner = list(filter(is_executor, getattr(self.executor, "__dict__", {}).values()))
        keepers = [self.executor, *inner] if len(inner) == 1 else [self.executor]
        flags = (getattr(each, name, None) for each in keepers for name in ("_running", "_started"))
        return next((flag for flag in flags if isinstance(flag, bool)), None)

    async def start(self) -> None:
        # Before AutoGen 0.5, not every executor had start() and stop().
        if hasattr(self.executor, "start"):
            await self.executor.start()

    async def execute(self, code: str, language: str) -> Execution:
        from autogen_core import CancellationToken
        from autogen_core.code_executor import CodeBlock

        token = CancellationToken()
        call = asyncio.ensure_future(self.executor.execute_code_blocks([CodeBlock(code, language)], token))
        try:
            result = await asyncio.shield(call)
        except asyncio.CancelledError:
            # AutoGen cancels through the token alone.
            token.cancel()
            result = await call
        return Execution(result.exit_code, result.output)

    async def restart(self) -> None:
        await self.executor.restart()

    async def stop(self) -> None:
        if hasattr(self.executor, "stop"):
            await self.executor.stop()


def _claimed_timeout(executor: object) -> float | None:
    """The executor's own timeout, or else that of an executor that it wraps."""
    for candidate in (executor, *filter(is_executor, getattr(executor, "__dict__", {}).values())):
        for name in ("timeout", "_timeout"):
            seconds = getattr(candidate, name, None)
            if isinstance(seconds, int | float) and seconds > 0:
                return seconds
    return None
