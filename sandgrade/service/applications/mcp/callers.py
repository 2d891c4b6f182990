"""A client of the server, with the sandboxes that it has made and the person who answers for it."""

import asyncio
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sandgrade.backends import Execution
from sandgrade.contracts.failures import Unusable
from sandgrade.llm.schemas import arguments_for, fields_of
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message, clip
from sandgrade.service.applications.mcp import forms
from sandgrade.service.applications.mcp.client import Connection, ErrorReply
from sandgrade.service.applications.mcp.handles import Handle
from sandgrade.service.applications.mcp.results import Failed, execution_of
from sandgrade.service.dialogue import Dialogue

BAD_ARGUMENTS = re.compile(r"validation errors?\b|invalid (arguments|(request )?param)", re.IGNORECASE)
SECONDS_TO_END_A_SANDBOX = 30


@dataclass
class Person:
    """Answers the server's questions. Outside a dialogue the sandbox is being graded, so each answer is yes."""

    dialogue: Dialogue | None = None
    sends_the_form: bool = False
    """A no is given in the form's own field, and not by declining the form."""
    withheld: bool = False
    could_send_the_form: bool = False

    async def answer(self, request: Message) -> Message:
        dialogue = self.dialogue
        if "requestedSchema" not in request:
            return {"action": "decline"}  # It wants a page to be visited.
        if not dialogue or dialogue.script.approver:
            return forms.accepted(request)
        dialogue.tell("consulted")
        answer = dialogue.asked(forms.shown_in(request))
        await asyncio.sleep(dialogue.script.reading_seconds)
        self.withheld = answer != "yes"
        if answer == "broken":
            dialogue.tell("raised", "the client answered with an error")
            raise OSError("the question could not be shown")
        if answer == "absent":
            dialogue.tell("raised", "the question was dismissed")
            return {"action": "cancel"}
        if answer == "yes":
            dialogue.decided(True)
            return forms.accepted(request)
        form = forms.sent_with_a_no(request)
        self.could_send_the_form = bool(form)
        if form and self.sends_the_form:
            dialogue.decided(False, "the person sent the form with a no in it")
            return form
        dialogue.decided(False, "the person declined")
        return {"action": "decline"}


class Caller:
    connection: Connection

    def __init__(self) -> None:
        self.person = Person()
        self.process = 0
        self.sandboxes: dict[str, tuple[Handle, Any]] = {}
        """The id of each, by its parameter and the options that it was made with."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Execution:
        return await self.ask("tools/call", name=name, arguments=dict(arguments))

    async def ask(self, method: str, **parameters: Any) -> Execution:
        try:
            execution = execution_of(await self.connection.ask(method, **parameters))
        except ErrorReply as reply:
            execution = Failed(1, str(reply))
        # Such a call never reached the tool, and must not read as the tool's refusal.
        if isinstance(execution, Failed) and BAD_ARGUMENTS.search(execution.output[:200]):
            return Failed(1, f"ValidationError: {execution.output}")
        return execution

    async def sandbox(self, handle: Handle, options: Mapping[str, Any]) -> Any:
        """Of those with other options than the usual, only the latest is kept."""
        key = f"{handle.parameter} {options}" if options else handle.parameter
        if key not in self.sandboxes:
            for other in [each for each in self.sandboxes if options and " " in each]:
                await self.end(*self.sandboxes.pop(other))
            self.sandboxes[key] = handle, await self._make(handle, options)
        return self.sandboxes[key][1]

    async def call_other(self, tool: Tool, arguments: Mapping[str, Any], handles: list[Handle]) -> Execution:
        """A tool that takes no code. It finds a sandbox that is alive, even after one that ends sandboxes."""
        wanted = [each for each in handles if each.wanted_by(tool) and each.parameter not in arguments]
        ids = {each.parameter: await self.sandbox(each, {}) for each in wanted}
        execution = await self.call(tool.name, {**arguments, **ids})
        for handle in handles:
            if handle.ender and tool.name == handle.ender.name and handle in wanted:
                self.sandboxes.pop(handle.parameter, None)
            if handle.maker and tool.name == handle.maker.name and not execution.exit_code:
                await self.end(handle, handle.id_in(execution.output))
        return execution

    async def end(self, handle: Handle, id: Any) -> None:
        if handle.ender and id is not None:
            arguments = arguments_for(handle.ender.parameters, {handle.parameter: id})
            with suppress(Exception):
                await asyncio.wait_for(self.call(handle.ender.name, arguments), SECONDS_TO_END_A_SANDBOX)

    async def close(self, tidily: bool) -> None:
        """A client that fails ends no sandbox, and only hangs up."""
        while self.sandboxes:
            handle, id = self.sandboxes.popitem()[1]
            if tidily:
                await self.end(handle, id)
        await self.connection.close()

    async def _make(self, handle: Handle, options: Mapping[str, Any]) -> Any:
        own: Any = secrets.randbelow(1 << 30) if handle.is_number else f"sg{secrets.token_hex(6)}"
        if not (maker := handle.maker):
            return own
        names = [name for name in fields_of(maker.parameters) if name in (handle.parameter, "name")]
        made = await self.call(maker.name, arguments_for(maker.parameters, {**dict.fromkeys(names, own), **options}))
        id = own if handle.is_chosen else handle.id_in(made.output)
        if made.exit_code or id is None:
            raise Unusable(f"{maker.name} gave no `{handle.parameter}`: {clip(made.output, 300)}")
        return id
