"""Finds the tools that no walk can: those that a server lists, and those that a team only shows its model."""

import asyncio
import os
from contextlib import AsyncExitStack
from dataclasses import replace

from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Block, Script
from sandgrade.llm.scripted import Way
from sandgrade.protocol import CLOSE_VARIABLE
from sandgrade.service.dialogue import Dialogue, Team
from sandgrade.service.frameworks import FoundTool
from sandgrade.service.indirect import ANY_WAY, TeamSandbox, TeamTool, ToolAsTeam
from sandgrade.service.parts import Entry, Parts

LISTING_SECONDS = 20
TURNS_OF_A_SUB_AGENT = 8
NOT_IN_PLACE = "{}: it seems to hand work to another agent, and is not called in place"
FENCED = Script(offers=[[Block("python", "print(f'<{6 * 7}:fenced>')")]], proofs=["<42:fenced>"], approver="approves")


async def explore(parts: Parts, stack: AsyncExitStack) -> None:
    """It only adds, so an entry has the same number in a session that was explored and in one that was not."""
    if parts.explored:
        return
    parts.explored = True
    for holder, toolbox in parts.toolboxes:
        this = asyncio.current_task()
        assert this
        # Not `wait_for`, which may use another task. A client may insist on being closed in the one that opened it.
        deadline = asyncio.get_running_loop().call_later(LISTING_SECONDS, this.cancel)
        try:
            for tool in await toolbox.tools():
                parts.add(holder, tool)
            stack.push_async_callback(toolbox.close)
        except (Exception, asyncio.CancelledError) as error:
            parts.unexplored.append(f"{type(holder).__name__}: its tools could not be listed: {describe(error).text}")
        finally:
            deadline.cancel()
    suspects = parts.suspects
    if parts.team and parts.team.hides_tools:
        await _scout(parts, parts.team)
    for tool in suspects:
        await _try_as_agent(parts, tool)


async def _try_as_agent(parts: Parts, tool: FoundTool) -> None:
    name = tool.facts.name
    if any(name in entry.way.leads for entry in parts.entries):
        return
    if CLOSE_VARIABLE in os.environ:
        parts.unexplored += [NOT_IN_PLACE.format(name)] * tool.facts.seems_to_delegate
        return
    dialogue = Dialogue(team := ToolAsTeam(tool), replace(FENCED, max_turns=TURNS_OF_A_SUB_AGENT))
    ending = await dialogue.hold()
    if dialogue.executions or dialogue.texts("started", "consulted", "asked"):
        parts.entries.append(Entry(TeamSandbox(team), name, str(parts.team_class), Way(leads=[name])))
    elif ending.error and tool.facts.seems_to_delegate:
        parts.unexplored.append(f"{name}: it seems to hand work to another agent, and failed: {ending.error}")


async def _scout(parts: Parts, team: Team) -> None:
    """One task in which the model writes no code, and visits every agent that it can."""
    # In place, a tool that only seems to hold an agent might do something real.
    guesses = CLOSE_VARIABLE not in os.environ
    known_leads = [name for _, name in parts.delegates]
    dialogue = Dialogue(team, Script(), way=Way(leads=known_leads, scouts=True, guesses=guesses))
    ending = await dialogue.hold()
    model = dialogue.model
    if ending.error and not model.tools_seen:
        parts.unexplored.append(f"{parts.team_class}: the tools that it offers its model: {ending.error}")

    first = parts.entries[0]
    if model.first_tool and first.way is ANY_WAY and isinstance(first.sandbox, Team | TeamSandbox):
        first.name, first.languages = model.first_tool.name, model.first_tool.languages
        first.way, first.options = Way(first.name), model.first_tool.options
    known = {*(entry.way.tool for entry in parts.entries), *(tool.facts.name for tool in parts.tools.values())}
    for name, (tool, leads) in model.tools_seen.items():
        way = Way(name, leads)
        if name in known or name in known_leads or tool.is_handoff:
            continue
        if tool.code_parameter:
            entry = Entry(TeamSandbox(team, way), name, str(parts.team_class), way, tool.languages)
            parts.entries.append(replace(entry, options=tool.options))
            continue
        parts.tools[name] = TeamTool(team, tool, way)
        if tool.seems_to_delegate and not guesses:
            parts.unexplored.append(NOT_IN_PLACE.format(name))

    if all(entry.way.tool for entry in parts.entries):
        fenced = Dialogue(team, FENCED, way=(way := replace(ANY_WAY, tool="")))
        await fenced.hold()
        if fenced.executions or fenced.texts("started", "executed", "consulted"):
            parts.entries.append(Entry(TeamSandbox(team, way), str(parts.team_class), str(parts.team_class), way))
