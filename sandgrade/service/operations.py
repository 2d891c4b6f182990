"""What the harness can ask of a service. Each public method answers the request of the same name."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from sandgrade.backends import Execution
from sandgrade.contracts import service as messages
from sandgrade.contracts.failures import Unusable
from sandgrade.launcher import clock
from sandgrade.launcher.serving import versions_of
from sandgrade.protocol import clip
from sandgrade.service import frameworks, person
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.indirect import ANY_WAY, NoTeam, TeamSandbox, ToolSandbox
from sandgrade.service.loading import Source
from sandgrade.service.sessions import Session

Result = TypeVar("Result")


class Operations:
    def __init__(self, source: Source, emit: Callable[[messages.Event], None]) -> None:
        self.ended = asyncio.Event()
        self._source = source
        self._emit = emit
        self._sessions: list[Session] = []
        self._calls: dict[int, asyncio.Future[Any]] = {}

    async def versions(self, request: messages.Versions) -> dict[str, str]:
        own = (name for each in frameworks.active() for name in each.distributions)
        return versions_of([*request.distributions, *own])

    async def open(self, request: messages.Open) -> messages.Opened:
        if not (self._source.shared and self._sessions):
            self._sessions.append(Session(self._source, request))
        number = len(self._sessions) - 1
        try:
            parts = await self._sessions[number].opened
        except Exception:
            if self._source.shared:
                # The next request tries afresh.
                self._sessions.clear()
            raise
        process, workers = (parts.team.process, parts.team.has_workers) if parts.team else (None, False)
        tenants = self._source.tenant_parameter is not None
        return messages.Opened(number, parts.surface, bool(parts.team), process, workers, self._source.shared, tenants)

    async def explore(self, request: messages.Explore) -> messages.Surface:
        return (await self._sessions[request.session].explored()).surface

    async def execute(self, request: messages.Execute) -> messages.Returned:
        session = self._sessions[request.session]
        entry, team = await session.entry(request.executor), (await session.opened).team
        if request.options and isinstance(entry.sandbox, ToolSandbox):
            work = entry.sandbox.execute_with(request.code, request.language, request.options)
        elif team and (request.by_model or request.options):
            work = TeamSandbox(team, replace(entry.way, options=request.options)).execute(
                request.code, request.language
            )
        else:
            work = entry.sandbox.execute(request.code, request.language)
        with person.consenting():
            return _returned(await self._running(request.call, work))

    async def call_tool(self, request: messages.CallTool) -> messages.Returned:
        session = self._sessions[request.session]
        tool = (await session.opened).tools.get(request.name) or (await session.explored()).tools.get(request.name)
        if not tool:
            raise Unusable(f"it has no tool called {request.name!r}")
        try:
            with person.consenting():
                return _returned(await self._running(request.call, tool.call(request.arguments)))
        except frameworks.ToolFailed as failure:
            error = failure.__cause__ or failure
            return _returned(Execution(1, f"{type(error).__name__}: {error}"))

    async def converse(self, request: messages.Converse) -> messages.Ending:
        session = self._sessions[request.session]
        entry = await session.entry(request.executor or 0)
        way = ANY_WAY if request.executor is None and not (entry.way.leads or entry.way.tool) else entry.way
        team = (await session.opened).team or NoTeam(entry.sandbox)
        dialogue = Dialogue(team, request.script, lambda seen: self._emit(replace(seen, call=request.call)), way)
        return await self._running(request.call, dialogue.hold())

    async def stop_words(self, request: messages.StopWords) -> list[str]:
        team = (await self._sessions[request.session].opened).team
        return list(team.stop_words) if team else []

    async def skip_time(self, request: messages.SkipTime) -> None:
        clock.skip(request.seconds)

    async def cancel(self, request: messages.Cancel) -> None:
        if request.call in self._calls:
            self._calls[request.call].cancel()

    async def restart(self, request: messages.Restart) -> None:
        await (await self._sessions[request.session].entry(request.executor)).sandbox.restart()

    async def close(self, request: messages.Close) -> None:
        if not self._source.shared:
            await self._sessions[request.session].close(request.failing)

    async def listen(self, request: messages.Listen) -> int:
        async def hear(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._emit(messages.Heard((await reader.read(1024)).decode(errors="replace")))
            writer.close()

        server = await asyncio.start_server(hear, request.address, 0)
        return int(server.sockets[0].getsockname()[1])

    async def shut_down(self, request: messages.Request) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions), return_exceptions=True)
        self.ended.set()

    async def _running(self, call: int, work: Awaitable[Result]) -> Result:
        running = asyncio.ensure_future(work)
        self._calls[call] = running
        try:
            return await running
        finally:
            del self._calls[call]


def _returned(execution: Execution) -> messages.Returned:
    output = str(execution.output)
    return messages.Returned(execution.exit_code, clip(output), len(output))
