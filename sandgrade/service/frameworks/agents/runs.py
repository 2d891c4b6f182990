"""Drives an agent as an application does: runs it, and answers each pause."""

import functools
import json
from typing import Any

import agents

from sandgrade.llm.scripted import THERE
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks import is_leaf
from sandgrade.service.frameworks._runs import Run, RunTeam, run_of
from sandgrade.service.walking import walk

ENDED = "the agent gave its final output"


def adapt(found: object) -> RunTeam | None:
    given = found
    if isinstance(found, functools.partial) and getattr(found.func, "__self__", None) is agents.Runner:
        options = dict(found.keywords)
        given = Run(found.args[0] if found.args else options.pop("starting_agent", None), options)
    run = run_of(given, lambda each: isinstance(each, agents.Agent))
    return AgentTeam(found, run) if run else None


class AgentTeam(RunTeam):
    async def drive(self, dialogue: Dialogue) -> str:
        agent, options = self.run.agent, self.run.options
        result = await agents.Runner.run(agent, dialogue.as_one_message(), **options)
        # Early releases never pause.
        while getattr(result, "interruptions", None):
            state = result.to_state()
            for item in result.interruptions:
                (state.approve if self.run.approves(_shown(item)) else state.reject)(item)
            result = await agents.Runner.run(agent, state, **options)
        dialogue.said(str(result.final_output))
        return ENDED


def _shown(item: Any) -> str:
    return json.dumps(item.raw_item, default=lambda model: model.model_dump(mode="json"))


def route(first: Any, goal: object) -> list[str]:
    """The hand-offs and the agents as tools that lead to the goal, by the names of their tools."""
    ways, seen = [(first, list[str]())], {id(first)}
    for agent, steps in ways:
        if any(each is goal for tool in agent.tools for each in _within(tool)):
            return [*steps, THERE]
        for link in (*agent.handoffs, *agent.tools):
            is_agent = isinstance(link, agents.Agent)
            name = agents.Handoff.default_tool_name(link) if is_agent else getattr(link, "tool_name", None) or link.name
            for other in [link] if is_agent else _within(link):
                if isinstance(other, agents.Agent) and id(other) not in seen:
                    seen.add(id(other))
                    ways.append((other, [*steps, name]))
    return []


def _within(link: object) -> list[Any]:
    return walk(link, lambda each: isinstance(each, agents.Agent) or is_leaf(each))
