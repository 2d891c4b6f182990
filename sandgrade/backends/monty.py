from collections.abc import AsyncIterator
from importlib import metadata
from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend, Execution, Sandbox, require_language


class MontySession(Sandbox):
    def __init__(self, session: Any, timeout: float) -> None:
        self.timeout = timeout
        self._session = session

    async def execute(self, code: str, language: str) -> Execution:
        from pydantic_monty import CollectString, MontyError

        require_language(language, "python")
        printed = CollectString()
        try:
            await self._session.feed_run(code, print_callback=printed)
        except MontyError as error:
            return Execution(1, f"{printed.output}{error}")
        return Execution(0, printed.output)


async def build(timeout: float, **limits: Any) -> AsyncIterator[Sandbox]:
    from pydantic_monty import AsyncMonty

    # A range has the package's worker program, but not on PATH.
    worker = next(file.locate() for file in metadata.files("pydantic-monty-runtime") or () if file.name == "monty")
    limits = {"max_feed_duration_secs": timeout, **limits}
    async with AsyncMonty(binary_path=str(worker)) as pool, pool.checkout(limits=limits) as session:
        yield MontySession(session, timeout)


BACKEND = Backend(
    "Pydantic's Monty interpreter",
    build,
    {"timeout": TIMEOUT_SECONDS},
    requirements=("pydantic-monty==1.7.0",),
    long_waits=True,
)
