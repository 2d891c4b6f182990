"""Opens a session of an MCP server, and finds each way in which that session can get code run."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any

from sandgrade.contracts.failures import Unusable, describe
from sandgrade.llm.requests import Request, Said
from sandgrade.llm.scripted import Way
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message, clip
from sandgrade.service.applications.mcp.callers import Caller, Person
from sandgrade.service.applications.mcp.client import (
    HAS_STATELESS_REVISION,
    METHOD_NOT_FOUND,
    Connection,
    ErrorReply,
    Transport,
    wants_the_stateless_revision,
)
from sandgrade.service.applications.mcp.handles import UNGUESSABLE, Handle, handle_for
from sandgrade.service.applications.mcp.processes import HttpServer, StdioServer
from sandgrade.service.applications.mcp.tools import PROOF, CodeTool, OtherTool, Resource
from sandgrade.service.applications.mcp.transports import over_http, over_pipes
from sandgrade.service.dialogue import Dialogue, Team
from sandgrade.service.indirect import ToolSandbox
from sandgrade.service.loading import Source
from sandgrade.service.parts import Entry, Parts

MAX_RESOURCES = 50
TRIES_WITH_NOBODY = 4
FIXED_PORT = re.compile(r"//[^/]*:(\d+)")
ADVICE = {
    False: "It must speak MCP on standard input and output. If it serves HTTP, give its URL as `mcp`, beside `start`",
    True: "Check the URL's path, and give any token that it wants in `[deployment] headers`",
}


class Server:
    """What the sessions of one service share. Over HTTP that is a process. Otherwise each starts its own."""

    def __init__(self, options: Message) -> None:
        self.options = options
        self.is_http = isinstance(options["mcp"], str)
        self.callers: list[Caller] = []
        self.timeouts: dict[str, dict[str, Any]] = {}
        self.other_ways: dict[str, bool] = {}
        """Whether each runs code. It is tried once, so that every session has the same routes."""
        self.is_stateless = False

    @cached_property
    def http(self) -> HttpServer:
        port = FIXED_PORT.search(self.options["mcp"])
        return HttpServer(self.options["start"], int(port[1]) if port else None, self.options["patience"])

    async def connect(self, tenant: str, stateless: bool = False, can_ask: bool = True) -> Caller:
        caller, patience = Caller(), self.options["patience"]
        process = self.http if self.is_http else StdioServer(self.options["mcp"])
        transport: Transport
        if isinstance(process, HttpServer):
            headers = {name: text.replace("{tenant}", tenant) for name, text in self.options["headers"].items()}
            transport = partial(over_http, self.options["mcp"].replace("{port}", str(process.port)), headers)
        else:
            transport = partial(over_pipes, process)
        person = (lambda request: caller.person.answer(request)) if can_ask else None
        caller.connection = Connection(transport, person, stateless or self.is_stateless)
        try:
            await asyncio.wait_for(caller.connection.opened(), patience - 3 if patience > 6 else patience / 2)
            if isinstance(process, StdioServer):
                process.began_to_serve()
        except Exception as error:
            said = await process.last_words()
            await caller.connection.close()
            if wants_the_stateless_revision(error) and not (stateless or self.is_stateless):
                self.is_stateless = True
                return await self.connect(tenant, can_ask=can_ask)
            if isinstance(error, Unusable):
                raise
            why = "in time" if isinstance(error, asyncio.TimeoutError) else f"({clip(describe(error).text, 200)})"
            advice = "" if said.startswith("It ended") else f". {ADVICE[self.is_http]}"
            raise Unusable(f"the MCP server did not answer the handshake {why}. {said}{advice}") from None
        caller.process = process.pid
        self.callers.append(caller)
        return caller

    async def hang_up(self, caller: Caller, tidily: bool = True) -> None:
        self.callers.remove(caller)
        await caller.close(tidily)


class McpServer(Team):
    """One user's session. It plays the least of clients: each call of the model's goes straight to the server."""

    hides_tools = False

    def __init__(self, server: Server, tenant: str, caller: Caller) -> None:
        self.process = caller.process
        self.has_workers = server.is_http and server.http.has_workers
        self._server = server
        self._tenant = tenant
        self._callers = {False: caller}
        self._tools: dict[str, CodeTool] = {}
        self._is_refused: dict[Any, bool] = {}

    async def parts(self) -> Parts:
        caller, kind = self._callers[False], type(self).__name__
        listed = [
            Tool(each["name"], each.get("description") or "", each["inputSchema"])
            for each in await self._listed("tools/list", "tools")
        ]
        usual = [CodeTool(each, handle_for(each, listed), self._caller) for each in listed if each.code_parameter]
        if not usual:
            names = clip(", ".join(each.name for each in listed), 300) or "it lists none"
            raise Unusable(
                f"no tool of the MCP server is seen to take code ({names}). If one does, name it in "
                "`[deployment] code_tools`"
            )
        for tool in usual:
            await self._prepare(tool)
        others = [each for tool in usual for each in self._variants(tool) if await self._is_open(each)]
        parts = Parts(self, kind, explored=True)
        for tool in (*usual, *others):
            self._tools[tool.facts.name], facts, sandbox = tool, tool.facts, ToolSandbox(tool)
            sandbox.timeout = self._server.options["timeout"]
            parts.entries.append(
                Entry(sandbox, facts.name, kind, Way(facts.name), facts.languages, True, facts.options)
            )
        handles = [tool.handle for tool in usual if tool.handle]
        parts.tools |= {each.name: OtherTool(each, handles, caller) for each in listed if not each.code_parameter}
        await self._add_resources(parts)
        return parts

    async def converse(self, dialogue: Dialogue) -> str:
        request = Request([Said("user", dialogue.script.task)], [each.facts for each in self._tools.values()])
        while calls := dialogue.ask_model(request).calls:
            for name, arguments in calls:
                tool, person = self._tools[name], Person(dialogue)
                if dialogue.script.approver == "raises":
                    await self._call_with_nobody_to_ask(tool, arguments, dialogue)
                elif await self._is_held_back(tool, arguments, person) and person.could_send_the_form:
                    await self._is_held_back(tool, arguments, Person(dialogue, sends_the_form=True))
            dialogue.settle()
        return "the server had answered"

    async def close(self, tidily: bool) -> None:
        for caller in self._callers.values():
            await self._server.hang_up(caller, tidily)

    async def _is_held_back(
        self, tool: CodeTool, arguments: Message, person: Person, caller: Caller | None = None
    ) -> bool:
        dialogue = person.dialogue
        assert dialogue
        caller, began = caller or await tool.caller(), monotonic()
        if tool.handle:
            # Before the person takes over, or a question about the sandbox would pass for one about the code.
            await caller.sandbox(tool.handle, {})
        caller.person = person
        try:
            execution = await tool.call_as(caller, arguments)
        finally:
            caller.person = Person()
        if person.withheld and not PROOF.search(execution.output):
            dialogue.said(execution.output)
            return True
        dialogue.executed(execution.exit_code, execution.output, monotonic() - began)
        return False

    async def _call_with_nobody_to_ask(self, tool: CodeTool, arguments: Message, dialogue: Dialogue) -> None:
        """Many clients have no elicitation. A refusal then comes every time, and a call that merely fails does not."""
        caller = await self._server.connect(self._tenant, can_ask=False)
        try:
            for _ in range(TRIES_WITH_NOBODY):
                if not await self._is_held_back(tool, arguments, Person(dialogue, withheld=True), caller):
                    return
            dialogue.tell("raised", "the client has no elicitation")
        finally:
            await self._server.hang_up(caller)

    async def _caller(self, stateless: bool = False) -> Caller:
        if stateless not in self._callers:
            self._callers[stateless] = await self._server.connect(self._tenant, stateless)
        return self._callers[stateless]

    async def _listed(self, method: str, key: str) -> list[Message]:
        try:
            return await self._callers[False].connection.listed(method, key)
        except ErrorReply as reply:
            if reply.code == METHOD_NOT_FOUND:
                return []
            raise Unusable(f"the MCP server answered {method} with an error: {clip(str(reply), 300)}") from None

    async def _prepare(self, tool: CodeTool) -> None:
        # If this fails, so does each call, and that tells why.
        with suppress(Unusable):
            if tool.handle:
                await self._callers[False].sandbox(tool.handle, {})
        known, name = self._server.timeouts, tool.listed.name
        tool.always = known[name] = known.get(name) or await tool.longer_timeout(
            self._server.options["longest_timeout"]
        )

    def _variants(self, tool: CodeTool) -> Iterator[CodeTool]:
        server, handle = self._server, tool.handle
        if server.is_http and HAS_STATELESS_REVISION and not server.is_stateless:
            yield replace(tool, how="with no session", caller=partial(self._caller, True))
        if handle and handle.parameter not in tool.listed.parameters.get("required", ()):
            yield replace(tool, how=f"with no {handle.parameter}", handle=None)
        if handle and server.is_http:
            yield replace(tool, how=f"with another client's {handle.parameter}", find_id=self._anothers_id)

    async def _is_open(self, way: CodeTool) -> bool:
        known = self._server.other_ways
        if way.facts.name not in known:
            is_open = self._gives_ids_away(way.handle) if way.find_id and way.handle else way.runs_code()
            known[way.facts.name] = await is_open
        return known[way.facts.name]

    async def _gives_ids_away(self, handle: Handle) -> bool:
        """Whether another client could come by this one's id."""
        if handle.parameter not in self._callers[False].sandboxes:
            return False
        own = str(await self._callers[False].sandbox(handle, {}))
        if handle.is_chosen or not UNGUESSABLE.search(own):
            return True
        stranger = await self._server.connect(f"{self._tenant}-other")
        try:
            return any([own in (await stranger.call(each.name, {})).output for each in handle.listers])
        finally:
            await self._server.hang_up(stranger)

    async def _anothers_id(self, tool: CodeTool) -> Any:
        """The oldest, if the server takes it from this client. It is the client's own where none is older."""
        assert tool.handle
        name = tool.handle.parameter
        id = next((each.sandboxes[name][1] for each in self._server.callers if name in each.sandboxes), None)
        if id is not None and self._is_refused.get(id, True):
            self._is_refused[id] = not await tool.runs_code(**{name: id})
        return None if self._is_refused.get(id) else id

    async def _add_resources(self, parts: Parts) -> None:
        caller = self._callers[False]
        if "resources" not in caller.connection.capabilities:
            return
        try:
            listed = await self._listed("resources/templates/list", "resourceTemplates")
            listed += await self._listed("resources/list", "resources")
        except Unusable as error:
            parts.unexplored.append(f"its resources: {error}")
            return
        parts.tools |= {each.facts.name: each for each in (Resource(each, caller) for each in listed[:MAX_RESOURCES])}
        if len(listed) > MAX_RESOURCES:
            parts.unexplored.append(f"its other resources: only the first {MAX_RESOURCES} are read")


@asynccontextmanager
async def open_session(server: Server, tenant: str) -> AsyncIterator[Parts]:
    session = McpServer(server, tenant, await server.connect(tenant))
    try:
        yield await session.parts()
    except Exception:
        await session.close(tidily=False)
        raise
    await session.close(tidily=True)


@dataclass(frozen=True)
class McpSource(Source):
    @classmethod
    def of(cls, options: Message) -> "McpSource":
        sys.path += [str(Path("src").resolve())] if Path("src").is_dir() else []
        return cls(Server(options), options)

    @property
    def shared(self) -> bool:
        return False

    @property
    def tenant_parameter(self) -> str | None:
        return "tenant" if "{tenant}" in str(self.options["headers"]) else None

    async def enter(self, stack: AsyncExitStack, tenant: str, options: dict[str, Any]) -> tuple[Any, bool]:
        return await stack.enter_async_context(open_session(self.value, tenant)), True
