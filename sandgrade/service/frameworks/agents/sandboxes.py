"""The SDK's sandbox interface: a `SandboxRunConfig` with any provider's client, or one session."""

from typing import Any

from sandgrade.backends import Execution
from sandgrade.service.frameworks import FoundSandbox
from sandgrade.service.frameworks._shared import argv_for
from sandgrade.service.frameworks.agents.tools import is_a


def adapt(found: object) -> FoundSandbox | None:
    if is_a(found, "BaseSandboxSession"):
        return Session(found)
    return ClientSession(found) if is_a(found, "SandboxRunConfig") and getattr(found, "client", None) else None


class Session(FoundSandbox):
    """The interface has a timeout for each call, but no default, so none is claimed."""

    started = None
    tool = "exec_command"

    def __init__(self, session: Any) -> None:
        self._session = session

    async def start(self) -> None:
        await self._session.start()

    async def execute(self, code: str, language: str) -> Execution:
        result = await self._session.exec(*argv_for(code, language), shell=False)
        return Execution(result.exit_code, (result.stdout + result.stderr).decode(errors="replace"))

    async def stop(self) -> None:
        await self._session.aclose()


class ClientSession(Session):
    """It is made and deleted as the runner does."""

    started = False  # type: ignore[assignment]
    tool = ""

    def __init__(self, config: Any) -> None:
        self._config = config

    async def start(self) -> None:
        config = self._config
        self._session = await config.client.create(
            options=config.options, manifest=config.manifest, snapshot=config.snapshot
        )
        await super().start()

    async def stop(self) -> None:
        await super().stop()
        await self._config.client.delete(self._session)
