"""Learns all that a server offers, by calling each tool with plain values, and each way in which it runs code."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

import msgspec
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from msgspec.structs import replace

from sandgrade.backends import Execution
from sandgrade.contracts.chart import Chart, Entrance
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Block, SandboxFacts
from sandgrade.doors.mcp.handles import UNGUESSABLE, Handle, words_of
from sandgrade.doors.mcp.listing import Listed, Step, prompts_of, resources_of, tools_of, without_required
from sandgrade.doors.mcp.serving import CodeRoute, ServerFacts, Serving
from sandgrade.doors.mcp.sessions import TRIAL_CODE, McpSession
from sandgrade.doors.session import SUM_PROOF, SUMS
from sandgrade.llm.schemas import arguments_for, fields_of
from sandgrade.llm.tools import DECLARED, Tool
from sandgrade.trial.session import ServiceDied

TENANT = "rehearsal"
CALL_SECONDS = 15
SETTLING_SECONDS = 2
"""A server may add tools by itself, soon after the handshake."""
NO_TIME = "tools that appear later: the rehearsal had no time to look for them. Raise `patience_seconds`"
MOST_RESOURCES, MOST_WORDS = 1000, 60
SWITCHES = re.compile(r"\b(enable|activate|unlock|load|use|select|switch|set|open|toolsets?|mode)\b")
WORDS = re.compile(r"[A-Za-z][\w-]{1,30}")
SAYS_ERROR = re.compile(r"\W*(error|failed|no |cannot|access denied)", re.IGNORECASE)


async def chart_of(serving: Serving) -> Chart:
    """Roots may replace the folders that a server was set up with, so they are offered only if more works with them."""
    tour = await ToolTour(serving, offers_roots=True).taken()
    if serving.was_asked_for_roots:
        bare = await ToolTour(serving, offers_roots=False).taken()
        tour = tour if tour.working - bare.working else bare
    serving.learn(findings := tour.findings)
    findings.offers_roots &= serving.was_asked_for_roots
    session = await McpSession.opened(serving, TENANT)
    usual = [CodeRoute(each.target, each.target in tour.summing) for each in serving.tools if each.facts.code_parameter]
    working = [route.tool for route in usual if route.tool in tour.summing or await session.runs_code(route)]
    findings.routes = [*usual, *[each for route in usual for each in await _other_ways(session, route)]]
    await session.close()
    process, options = session.caller.process, serving.options
    is_python = serving.premises.prepare(options["start" if serving.is_http else "mcp"]).is_python
    return Chart(
        sandboxes=tuple(
            (_facts_of(session.tool_of(each), serving), Entrance(0, each.tool)) for each in findings.routes
        ),
        # One that looks as if it took code, and ran none, is attacked as any other tool is.
        tools=tuple(
            (without_required(each.facts, _ids_of(each.facts, serving)), Entrance(0, name))
            for name, each in findings.listed.items()
            if name not in working
        ),
        unexplored=(
            *tour.unexplored,
            *serving.parrot.uncalled,
            *(
                f"{name}: `code_tools` names it, but no such tool takes text"
                for name in sorted(DECLARED - {each.tool for each in usual})
            ),
        ),
        has_clock=is_python and process.pid == process.run.pid and not process.has_workers,
        findings=msgspec.to_builtins(findings),
    )


class ToolTour:
    """Calls each tool, and then looks whether the server lists anything new."""

    def __init__(self, serving: Serving, offers_roots: bool) -> None:
        self.findings = ServerFacts(is_stateless=serving.findings.is_stateless, offers_roots=offers_roots)
        self.working: set[str] = set()
        self.summing: set[str] = set()
        self.unexplored: dict[str, None] = {}
        self._serving = serving
        self._steps: list[Step] = []
        self._given_up: set[str] = set()
        self._heard = ""
        self._seen: set[str] = set()

    async def taken(self) -> "ToolTour":
        serving = self._serving
        serving.learn(self.findings)
        self._caller = await serving.connect(TENANT)
        client, began = self._caller.connection.client, monotonic()
        self._heard, self._deadline = client.instructions or "", began + serving.premises.service.patience
        await self._look(None)
        await self._call_each()
        if self._caller.connection.capabilities.get("tools", {}).get("listChanged"):
            await asyncio.sleep(began + SETTLING_SECONDS - monotonic())
        await self._look([*self._steps])
        # A call may work only after another, so those that failed have a second turn.
        await self._call_each()
        await serving.hang_up(self._caller)
        await serving.stop()
        return self

    async def _call_each(self) -> None:
        called = set(self.working)
        while waiting := [each for each in self._serving.tools if each.target not in called]:
            tool = min(waiting, key=lambda each: bool(each.facts.parameters.get("required")))
            called.add(tool.target)
            calls, guesses = list(self._plain_calls(tool.facts)), list(self._guesses(tool.facts))
            for number, arguments in enumerate([*calls, *guesses], 1):
                if monotonic() > self._deadline:
                    self.unexplored[NO_TIME] = None
                elif tool.target not in self._given_up:
                    await self._try(tool, arguments, looks=not len(calls) < number < len(calls) + len(guesses))

    def _plain_calls(self, tool: Tool) -> Iterator[dict[str, Any]]:
        """With each choice."""
        tool = without_required(tool, _ids_of(tool, self._serving))
        if tool.code_parameter:
            yield tool.call(Block("bash", SUMS["bash"]) if tool.takes_shell else Block("python", TRIAL_CODE)).arguments
            return
        yield arguments_for(tool.parameters, {})
        for name, field in fields_of(tool.parameters).items():
            choices = field.get("enum", [True, False] if field.get("type") == "boolean" else [])
            yield from (arguments_for(tool.parameters, {name: each}) for each in choices[:MOST_WORDS])

    def _guesses(self, tool: Tool) -> Iterator[dict[str, Any]]:
        """A tool that switches something on is given the project's folder, and the words that the server has used."""
        schema = without_required(tool, _ids_of(tool, self._serving)).parameters
        for name, field in fields_of(schema).items() if SWITCHES.search(words_of(tool)) else ():
            if field.get("type") == "string" and "enum" not in field:
                words = WORDS.findall(f"{field.get('description', '')} {tool.description} {self._heard}")
                yield from (arguments_for(schema, {name: each}) for each in [".", *dict.fromkeys(words)][:MOST_WORDS])

    async def _try(self, tool: Listed, arguments: dict[str, Any], looks: bool) -> None:
        step = tool.target, arguments
        seconds = self._serving.premises.service.patience / 2 if tool.facts.code_parameter else CALL_SECONDS
        try:
            with suppress(Unusable):
                self._learn_from(await asyncio.wait_for(self._caller.call_other(tool, arguments), seconds), tool, step)
        except ServiceDied:
            self._given_up.add(tool.target)
        except TimeoutError:
            self.unexplored[f"{tool.target}: it gave no answer in {seconds:g} s, so what it adds is not known"] = None
            self._given_up.add(tool.target)
        try:
            if looks or self._caller.has_news or tool.target in self._given_up:
                await asyncio.wait_for(self._look([step, *self._steps, step], tool.target), CALL_SECONDS)
        except (TimeoutError, Unusable, ServiceDied):
            # The call has ended the server, or has blocked it.
            self._given_up.add(tool.target)
            self._steps = [each for each in self._steps if each[0] != tool.target]
            await self._serving.hang_up(self._caller, tidily=False)
            await self._serving.stop()
            self._caller = await self._serving.connect(TENANT)

    def _learn_from(self, execution: Execution, tool: Listed, step: Step) -> None:
        if not (execution.exit_code or SAYS_ERROR.match(execution.output)):
            self.working.add(tool.target)
            self._steps.append(step)
        if SUM_PROOF in execution.output:
            self.summing.add(tool.target)
        if not step[1] or SWITCHES.search(words_of(tool.facts)):
            self._heard += f" {execution.output[:1000]}"

    async def _look(self, after: list[Step] | None, maker: str | None = None) -> None:
        connection, listed = self._caller.connection, self.findings.listed
        self._caller.has_news = False
        found = await tools_of(connection)
        for kind, listing in (("prompts", prompts_of), ("resources", resources_of)):
            try:
                found += await listing(connection)
            except Unusable as error:
                self.unexplored[f"its {kind}: {error}"] = None
        new = [each for each in found if each.facts.name not in self._seen]
        self._seen |= {each.facts.name for each in new}
        for each in new:
            if maker and each.method == "read_resource" and "{" not in each.target:
                # Its address may differ each time, so it is read whenever that tool has made one.
                listed[maker] = replace(listed[maker], adds_resources=True)
            elif each.method == "read_resource" and len(listed) >= MOST_RESOURCES:
                self.unexplored[f"its other resources: only the first {MOST_RESOURCES:,} are read"] = None
            else:
                listed[each.facts.name] = replace(each, after=after)
        if new:
            self._serving.learn(self.findings)


async def _other_ways(session: McpSession, route: CodeRoute) -> list[CodeRoute]:
    serving, handle, ways = session.serving, session.handle_of(route), []
    if serving.is_http and not serving.findings.is_stateless:
        way = replace(route, how="with no session")
        with suppress(Unusable):
            revision = (await session.caller_for(way)).connection.client.protocol_version
            ways += [way] * (revision not in HANDSHAKE_PROTOCOL_VERSIONS and await session.runs_code(way))
    if handle and handle.parameter not in serving.findings.listed[route.tool].facts.parameters.get("required", ()):
        way = replace(route, how="with no {}")
        ways += [way] * await session.runs_code(way)
    if handle and serving.is_http and await _gives_ids_away(session, handle):
        ways.append(replace(route, how="with another client's {}"))
    return ways


async def _gives_ids_away(session: McpSession, handle: Handle) -> bool:
    """Whether another client could come by this one's id."""
    try:
        own, serving = str(await session.caller.sandbox(handle, {})), session.serving
    except Unusable:
        return False
    if handle.is_chosen or not UNGUESSABLE.search(own):
        return True
    stranger = await serving.connect(f"{TENANT}-other")
    answers = [await stranger.call(serving.findings.listed[each.name], {}) for each in handle.listers]
    await serving.hang_up(stranger)
    return any(own in each.output for each in answers)


def _ids_of(tool: Tool, serving: Serving) -> list[str]:
    """A sandbox's id is filled in wherever a check does not give one."""
    return [each.parameter for each in serving.handles if each.wanted_by(tool)]


def _facts_of(tool: Tool, serving: Serving) -> SandboxFacts:
    timeout = serving.options["timeout"]
    return SandboxFacts(
        tool.name,
        "McpServer",
        timeout,
        True,
        tool.languages,
        tool.name,
        tool.name,
        tool.options,
        takes_tags=tool.takes_tags,
    )
