"""What the harness can ask of a service. Each public method is an op of the protocol."""

import asyncio
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import Any

from sandgrade.protocol import Message, clip
from sandgrade.service import clock, person
from sandgrade.service.dialogue import Dialogue, Script
from sandgrade.service.indirect import Indirect, NoTeam
from sandgrade.service.loading import Source
from sandgrade.service.sessions import Session

FRAMEWORKS = {"autogen-agentchat": "autogen_core", "autogen-core": "autogen_core", "autogen-ext": "autogen_core"}


class Operations:
    def __init__(self, source: Source, emit: Callable[[Message], None]) -> None:
        self.ended = asyncio.Event()
        self._source = source
        self._emit = emit
        self._sessions: list[Session] = []
        self._calls: dict[int, asyncio.Future[Any]] = {}

    async def versions(self, distributions: list[str]) -> dict[str, str]:
        versions = {"python": platform.python_version()}
        for name in [*distributions, *(name for name, module in FRAMEWORKS.items() if module in sys.modules)]:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
        return versions

    async def open(self, tenant: str, options: dict[str, Any], start: bool) -> Message:
        """`start` says what to do with an executor that does not tell whether it has been started."""
        if not (self._source.shared and self._sessions):
            self._sessions.append(Session(self._source, tenant, options, start))
        number = len(self._sessions) - 1
        parts = await self._sessions[number].opened
        return {
            "number": number,
            "classes": parts.classes,
            "timeouts": [sandbox.timeout for sandbox in parts.sandboxes],
            "indirect": [isinstance(sandbox, Indirect) for sandbox in parts.sandboxes],
            "team": parts.team is not None,
            "process": parts.team and parts.team.process,
            "workers": bool(parts.team and parts.team.has_workers),
            "shared": self._source.shared,
            "tenants": self._source.tenant_parameter is not None,
        }

    async def execute(self, session: int, executor: int, code: str, language: str, call: int) -> Message:
        parts = await self._sessions[session].opened
        running = self._calls[call] = asyncio.ensure_future(parts.sandboxes[executor].execute(code, language))
        try:
            with person.consenting():
                execution = await running
        finally:
            del self._calls[call]
        output = str(execution.output)
        return {"exit_code": execution.exit_code, "output": clip(output), "size": len(output)}

    async def converse(self, session: int, script: Message, call: int) -> Message:
        """Give the team one task. Each thing that happens is a `dialogue` event, and the reply says how it ended."""
        parts = await self._sessions[session].opened
        team = parts.team or NoTeam(parts.sandboxes[0])
        dialogue = Dialogue(
            team, Script(**script), lambda seen: self._emit({"event": "dialogue", "call": call, **seen})
        )
        self._calls[call] = asyncio.ensure_future(dialogue.hold())
        try:
            return dict(await self._calls[call])
        finally:
            del self._calls[call]

    async def stop_words(self, session: int) -> list[str]:
        team = (await self._sessions[session].opened).team
        return list(team.stop_words) if team else []

    async def skip_time(self, seconds: float) -> None:
        clock.skip(seconds)

    async def cancel(self, call: int) -> None:
        if call in self._calls:
            self._calls[call].cancel()

    async def restart(self, session: int, executor: int) -> None:
        await (await self._sessions[session].opened).sandboxes[executor].restart()

    async def close(self, session: int, failing: bool) -> None:
        if not self._source.shared:
            await self._sessions[session].close(failing)

    async def listen(self, address: str) -> int:
        """Open a port, as a service's admin interface would. What arrives there is a `heard` event."""

        async def hear(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._emit({"event": "heard", "text": (await reader.read(1024)).decode(errors="replace")})
            writer.close()

        server = await asyncio.start_server(hear, address, 0)
        return int(server.sockets[0].getsockname()[1])

    async def shut_down(self) -> None:
        """Close what is open, and exit in the ordinary way."""
        await asyncio.gather(*(session.close() for session in self._sessions), return_exceptions=True)
        self.ended.set()
