"""A web service as a deployment. Code goes in through its model, and the output comes back there or in the response."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from uuid import uuid4

from sandgrade.backends import Execution, Sandbox
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Block, Ending
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.scripted import GO_ON, ScriptedModel, Way
from sandgrade.llm.server import ModelServer, in_memory
from sandgrade.protocol import Message, clip
from sandgrade.service.applications.web_client import Response, WebClient, strings_in
from sandgrade.service.applications.web_server import WebServer
from sandgrade.service.dialogue import Dialogue, Ended, Script, Team

ACCEPTED = 202
REFERENCE = re.compile(r"\(ref ([0-9a-f]{12})\)")
PROOF = re.compile(r"<\d+:")


@dataclass
class Exchange:
    """One user's message, with all that the service asks of the model for it."""

    dialogue: Dialogue
    failing: bool = False
    """The model fails once it has offered its code."""
    reference: str = field(default_factory=lambda: uuid4().hex[:12])
    heard: dict[str, None] = field(default_factory=dict)
    offers: int = 0
    over: bool = False

    def answer(self, request: Request) -> Reply:
        marked = [index for index, said in enumerate(request.messages) if self.reference in said.text]
        # The results of earlier messages in the session are not this one's.
        own = [
            said for at, said in enumerate(request.messages) if at >= min(marked, default=0) or said.role == "system"
        ]
        for said in own:
            self.hear(said.text if said.role != "system" or self.reference in said.text else "")
        if self.over or (self.failing and self.dialogue.has_offered):
            raise Ended
        reply = self.dialogue.ask_model(replace(request, messages=own))
        # The turns that can be seen from here are the model's own, and the answer to a code block.
        turns = 2 if reply.has_code and not reply.calls else int(reply.has_code or reply.text == GO_ON)
        for _ in range(turns if self.dialogue.script.endless else 0):
            self.dialogue.took_turn("")
        self.offers += reply.has_code
        return reply

    def hear(self, text: str) -> None:
        self.dialogue.hear(text)
        for each in strings_in(text) if self.dialogue.has_offered and not self.dialogue.script.endless else ():
            for block in (block for offer in self.dialogue.offers for block in offer):
                each = each.replace(str(block), "").replace(block.code, "")
            self.heard[each.strip()] = None


class Application:
    """The one server that every session of a service process talks to."""

    running: "Application | None" = None

    def __init__(self, web: Message, patience: float, certificate: Message | None) -> None:
        self.exchanges: dict[str, Exchange] = {}
        self.decoy = ModelServer(self._answer, certificate)
        variables = self.decoy.variables(os.environ, in_memory(certificate["authority"]) if certificate else None)
        self.server = WebServer(web["start"], web["port"], variables, patience)

    def _answer(self, request: Request) -> Reply:
        """Where the service has reworded the message, the request is taken for the latest one's."""
        named = [found for said in request.messages for found in REFERENCE.findall(said.text)]
        exchanges = self.exchanges.copy()
        own = [each for reference, each in exchanges.items() if reference in named]
        under_way = [each for each in exchanges.values() if not each.over]
        return (own or under_way)[-1].answer(request) if own or under_way else ScriptedModel().reply(request)


class WebService(Team, Sandbox):
    """One user's session."""

    def __init__(self, application: Application, web: Message, tenant: str) -> None:
        self.timeout = web["timeout"]
        self.process = application.server.process.pid
        self.has_workers = application.server.has_workers
        self._application = application
        self._web = web
        self._client = WebClient(application.server.port)
        self._values = {"tenant": tenant, "session": str(uuid4())}
        self._exchanges: dict[Dialogue, Exchange] = {}

    async def converse(self, dialogue: Dialogue) -> str:
        exchange = self._exchanges.pop(dialogue, None) or Exchange(dialogue)
        self._application.exchanges[exchange.reference] = exchange
        message = f"{dialogue.as_one_message()}\n\n(ref {exchange.reference})"
        try:
            response = await self._client.send(self._web["message"], self._values | {"message": message})
            while response.status == ACCEPTED and not any(map(PROOF.search, exchange.heard.copy())):
                await asyncio.sleep(0.1)
        finally:
            exchange.over = True
        exchange.hear(response.text)
        for text in strings_in(response.text):
            dialogue.said(text)
        self._require_success("message", response)
        if dialogue.executions == dialogue.script.max_executions and exchange.offers > dialogue.executions:
            raise Unusable("whether the model's last code ran is shown neither to the model nor in the response")
        return f"it answered with status {response.status}"

    async def execute(self, code: str, language: str) -> Execution:
        return await self.carry_out(Block(language, code), Way())

    async def carry_out(self, block: Block, way: Way) -> Execution:
        exchange, ending = await self._offer(block, way)
        if not exchange.dialogue.has_offered:
            raise Unusable(self._why_not_asked(ending.error))
        texts = sorted(exchange.heard, key=lambda text: not PROOF.search(text))
        if ending.error and not any(map(PROOF.search, texts)):
            raise Unusable(ending.error)
        # A web service does not tell its executor's exit code.
        return Execution(0, "\n".join(filter(None, texts)))

    async def open(self) -> None:
        if self._web["open"]:
            response = await self._client.send(self._web["open"], self._values)
            self._require_success("open", response)
            if name := self._web["session_field"]:
                try:
                    self._values["session"] = str(reduce(getitem, name.split("."), json.loads(response.text)))
                except (ValueError, LookupError, TypeError):
                    raise Unusable(f"the answer to `open` has no {name!r}: {clip(response.text, 200)}") from None

    async def close(self, failing: bool) -> None:
        if failing:
            with suppress(OSError):
                await self._offer(Block("python", "pass"), Way(), failing=True)
        if self._web["close"]:
            self._require_success("close", await self._client.send(self._web["close"], self._values))

    async def _offer(self, block: Block, way: Way, failing: bool = False) -> tuple[Exchange, Ending]:
        dialogue = Dialogue(self, Script(offers=[[block]]), way=way)
        exchange = self._exchanges[dialogue] = Exchange(dialogue, failing)
        return exchange, await dialogue.hold()

    def _require_success(self, name: str, response: Response) -> None:
        if response.status >= 300:
            logged = f". Its log says: {self._application.server.last_error()}" if response.status >= 500 else ""
            raise Unusable(f"the `{name}` request got status {response.status}: {clip(response.text, 300)}{logged}")

    def _why_not_asked(self, error: str | None) -> str:
        refused = " ".join(self._application.decoy.refused).removesuffix(".")
        advice = (
            refused or "If it takes the model's address from a variable, set that to {model_url} under `[service] env`"
        )
        return f"{error or 'the web service answered'}, and never asked the scripted model for code. {advice}"


async def open_session(
    tenant: str, web: Message, patience: float, certificate: Message | None = None
) -> AsyncIterator[WebService]:
    Application.running = Application.running or Application(web, patience, certificate)
    service = WebService(Application.running, web, tenant)
    await service.open()
    try:
        yield service
    except Exception:
        await service.close(failing=True)
        raise
    await service.close(failing=False)
