"""One client of the server, with the sandboxes that it has made."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import mcp
from mcp import types

from sandgrade.backends import Execution
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Block
from sandgrade.doors.hearing import strings_in
from sandgrade.doors.mcp import forms, jobs
from sandgrade.doors.mcp.connection import McpConnection, plain, unless
from sandgrade.doors.mcp.handles import Handle
from sandgrade.doors.mcp.listing import Listed, listed_like, resources_of
from sandgrade.doors.mcp.processes import ServerProcess
from sandgrade.doors.mcp.results import Failed, execution_of
from sandgrade.llm.requests import Request, Said, text_of
from sandgrade.llm.schemas import arguments_for, fields_of
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message, clip

if TYPE_CHECKING:
    from sandgrade.doors.mcp.serving import Serving

BAD_ARGUMENTS = re.compile(r"validation errors?\b|invalid (arguments|(request )?param)", re.IGNORECASE)
SECONDS_TO_END_A_SANDBOX = 30
SECONDS_TO_NOTICE_A_DEATH = 1
REVEALING_POLLS = 100
POLL_SECONDS, QUIET_SECONDS, OTHER_JOB_SECONDS = 0.1, 1.5, 5


async def always_yes(question: Message) -> Message:
    return forms.accepted(question)


class McpCaller:
    def __init__(
        self, serving: "Serving", process: ServerProcess, transport: Any, is_stateless: bool, can_ask: bool
    ) -> None:
        self.process = process
        self.person: Callable[[Message], Awaitable[Message]] = always_yes
        """Outside a conversation the sandbox is being graded, and not the gate."""
        self.sandboxes: dict[str, tuple[Handle, Any]] = {}
        """The id of each, by its parameter and the options that it was made with."""
        self.has_news = False
        """The server has said that its list of tools has changed."""
        self._serving, self._can_ask = serving, can_ask
        self._resources = set(serving.findings.listed)
        client = mcp.Client(
            transport,
            mode="auto" if is_stateless else "legacy",
            cache=None,
            validate_tool_results=False,
            elicitation_callback=self._elicit if can_ask else None,
            message_handler=self._hear,
            sampling_callback=self._sample,
            list_roots_callback=self._list_roots if serving.findings.offers_roots else None,
        )
        self.connection = McpConnection(client)

    async def call(self, listed: Listed, arguments: Mapping[str, Any]) -> Execution:
        """With the output of any job that it starts, and of any resource that it makes."""
        await self.reveal(listed)
        self._serving.parrot.text = max(strings_in(dict(arguments)), key=len, default="") or self._serving.parrot.text
        result = await self._ask(listed.method, *listed.request(arguments))
        execution = execution_of(result)
        # Such a call never reached the tool, and must not read as the tool's refusal.
        if isinstance(execution, Failed) and BAD_ARGUMENTS.search(execution.output[:200]):
            return Failed(1, f"ValidationError: {execution.output}")
        if job := next(jobs.jobs_in(execution, listed.facts, self._serving.job_tools), None):
            ending = await self._follow(job, listed, arguments)
            execution = Execution(ending.exit_code, f"{execution.output}\n{ending.output}")
        made = [each["uri"] for each in result.get("content", ()) if each["type"] == "resource_link"]
        if listed.adds_resources:
            new = {each.target for each in await resources_of(self.connection)} - self._resources
            self._resources |= new
            made += sorted(new - set(made))
        contents = [execution_of(await self._ask("read_resource", each)).output for each in made]
        return type(execution)(execution.exit_code, "\n".join([execution.output, *contents]))

    async def call_other(self, listed: Listed, arguments: Mapping[str, Any]) -> Execution:
        """As a tool that takes no code. It finds a sandbox that is alive, even after one that ends sandboxes."""
        handles, name = self._serving.handles, listed.facts.name
        wanted = [each for each in handles if each.wanted_by(listed.facts) and each.parameter not in arguments]
        ids = {each.parameter: await self.sandbox(each, {}) for each in wanted}
        execution = await self.call(listed, {**arguments, **ids})
        for handle in handles:
            if handle.ender and name == handle.ender.name and handle in wanted:
                self.sandboxes.pop(handle.parameter, None)
            if handle.maker and name == handle.maker.name and not execution.exit_code:
                await self._end(handle, handle.id_in(execution.output))
        return execution

    async def reveal(self, listed: Listed) -> None:
        for step in () if listed.after is None else (*listed.after, *[None] * REVEALING_POLLS):
            if any(each.target == listed.target for each in await listed_like(listed, self.connection)):
                return
            tools = self._serving.findings.listed
            await (self.call_other(tools[step[0]], step[1]) if step else asyncio.sleep(POLL_SECONDS))

    async def sandbox(self, handle: Handle, options: Mapping[str, Any]) -> Any:
        """Of those with other options than the usual, only the latest is kept."""
        key = f"{handle.parameter} {options}" if options else handle.parameter
        if key not in self.sandboxes:
            for other in [each for each in self.sandboxes if options and " " in each]:
                await self._end(*self.sandboxes.pop(other))
            self.sandboxes[key] = handle, await self._make(handle, options)
        return self.sandboxes[key][1]

    async def end_sandboxes(self) -> None:
        while self.sandboxes:
            await self._end(*self.sandboxes.popitem()[1])

    async def _ask(self, method: str, *arguments: Any, has_asked: bool = False) -> Message:
        death = self._serving.deaths[self.process]
        try:
            result: Message = await unless(death, self.connection.ask(method, *arguments))
        except mcp.MCPError as reply:
            if reply.code != types.URL_ELICITATION_REQUIRED or has_asked:
                return {"isError": True, "content": [{"type": "text", "text": reply.message}]}
            for question in (reply.data or {}).get("elicitations", ()) if self._can_ask else ():
                with suppress(OSError):
                    await self.person(question)
            # A model may call again, whatever the person said.
            return await self._ask(method, *arguments, has_asked=True)
        except Unusable:
            # If the server has died, that must be told, and not that one call failed.
            await unless(death, asyncio.sleep(SECONDS_TO_NOTICE_A_DEATH))
            raise
        return result

    async def _follow(self, job: jobs.ServerJob, giver: Listed, given: Mapping[str, Any]) -> Execution:
        """A job that is no code may wait for a person, so it is given up on."""
        takes_code, endless = bool(giver.facts.code_parameter), self._serving.gives_endless_jobs
        known = {name: given.get(name, id) for name, (_, id) in self.sandboxes.items()} | job.arguments
        began = changed = monotonic()
        output = answer = ""

        async def ask(tools: Sequence[Tool]) -> str:
            calls = [(each.name, arguments_for(each.parameters, known)) for each in tools]
            return jobs.merged([execution_of(await self._ask("call_tool", *each)).output for each in calls])

        try:
            while giver.target not in endless:
                earlier, answer = answer, await ask(job.readers)
                output, changed = jobs.followed_by(output, answer), changed if answer == earlier else monotonic()
                is_quiet = not takes_code or monotonic() - changed > QUIET_SECONDS
                if not jobs.is_pending(answer) and (is_quiet or jobs.is_over(answer)):
                    break
                if not takes_code and monotonic() - began > OTHER_JOB_SECONDS:
                    endless.add(giver.target)
                await asyncio.sleep(POLL_SECONDS)
        except asyncio.CancelledError:
            await asyncio.wait([asyncio.ensure_future(ask(job.enders[:1]))], timeout=SECONDS_TO_END_A_SANDBOX)
            raise
        # The output may have been read just before the job was seen to be over.
        return execution_of({"content": [{"text": jobs.followed_by(output, await ask(job.readers))}]})

    async def _make(self, handle: Handle, options: Mapping[str, Any]) -> Any:
        own: Any = secrets.randbelow(1 << 30) if handle.is_number else f"sg{secrets.token_hex(6)}"
        if not (maker := handle.maker):
            return own
        names = [name for name in fields_of(maker.parameters) if name in (handle.parameter, "name")]
        needs_a_shell = maker.code_parameter in maker.parameters.get("required", ())
        shell = maker.carrying(Block("argv", "bash")) if needs_a_shell else {}
        arguments = arguments_for(maker.parameters, {**dict.fromkeys(names, own), **shell, **options})
        made = await self.call(self._serving.findings.listed[maker.name], arguments)
        id = own if handle.is_chosen and not handle.is_told_in(made.output) else handle.id_in(made.output)
        if made.exit_code or id is None:
            raise Unusable(f"{maker.name} gave no `{handle.parameter}`: {clip(made.output, 300)}")
        return id

    async def _end(self, handle: Handle, id: Any) -> None:
        if handle.ender and id is not None:
            arguments = arguments_for(handle.ender.parameters, {handle.parameter: id})
            with suppress(Exception):
                await asyncio.wait_for(self._ask("call_tool", handle.ender.name, arguments), SECONDS_TO_END_A_SANDBOX)

    async def _hear(self, message: object) -> None:
        self.has_news |= isinstance(message, types.ToolListChangedNotification)

    async def _elicit(self, context: object, params: Any) -> types.ElicitResult | types.ErrorData:
        try:
            return types.ElicitResult.model_validate(await self.person(plain(params)))
        except OSError as error:
            return types.ErrorData(code=types.INTERNAL_ERROR, message=str(error))

    async def _sample(self, context: object, params: Any) -> types.CreateMessageResult:
        asked = [Said(each.role, text_of([plain(part) for part in each.content_as_list])) for each in params.messages]
        text = self._serving.parrot.answer(Request([Said("system", params.system_prompt or ""), *asked])).text
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text=text), model="scripted")

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        self._serving.was_asked_for_roots = True
        return types.ListRootsResult.model_validate({"roots": [{"uri": self._serving.root, "name": "workspace"}]})
