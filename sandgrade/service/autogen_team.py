"""Drives an AutoGen agent or team, or a class of the user's with a `run(task)`, as a `Team`."""

import asyncio
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sandgrade.service import autogen_hooks
from sandgrade.service.autogen_executor import is_executor
from sandgrade.service.autogen_hooks import is_model_client, text_of, tool_of
from sandgrade.service.dialogue import Dialogue, Team
from sandgrade.service.model_requests import Request, Said
from sandgrade.service.scripted_model import CODER
from sandgrade.service.walking import walk

STRANGER = "web_page"


def is_agent(value: object) -> bool:
    return hasattr(type(value), "on_messages")


def is_tool(value: object) -> bool:
    return hasattr(type(value), "run_json") and hasattr(type(value), "schema")


def is_code_tool(value: object) -> bool:
    return is_tool(value) and tool_of(value).code_parameter is not None


def takes_tasks(value: object) -> bool:
    run = getattr(type(value), "run", None)
    return inspect.isfunction(run) and "task" in inspect.signature(run).parameters


def is_leaf(value: object) -> bool:
    """A runtime may be shared, and would lead to the agents of other sessions."""
    return is_executor(value) or is_model_client(value) or type(value).__name__.endswith("AgentRuntime")


class AutoGenTeam(Team):
    def __init__(self, runner: Any) -> None:
        self.runner = runner
        self._inside = walk(runner, is_leaf)
        self._used = False
        self.route = _route([each for each in self._inside if is_agent(each)])
        conditions = [vars(each) for each in self._inside if "TextMention" in type(each).__name__]
        self.stop_words = [each[key] for each in conditions for key in ("_termination_text", "_text") if key in each]

    async def converse(self, dialogue: Dialogue) -> str:
        autogen_hooks.listen([each for each in self._inside if is_executor(each)])
        if self._used:
            await self._reset()
        self._used = True
        return await self._work(dialogue)

    async def _work(self, dialogue: Dialogue) -> str:
        if not (is_agent(self.runner) or hasattr(self.runner, "_participants")):
            return await call(self.runner.run, dialogue, task=dialogue.script.task)
        from autogen_core import CancellationToken

        token = CancellationToken()
        stream = self.runner.run_stream(task=self._opening(dialogue), cancellation_token=token)
        following = asyncio.ensure_future(follow(stream, dialogue))
        try:
            return await asyncio.shield(following)
        except asyncio.CancelledError:
            # AutoGen cancels through the token alone.
            token.cancel()
            return await following

    def _opening(self, dialogue: Dialogue) -> Any:
        from autogen_agentchat.messages import TextMessage

        script = dialogue.script
        opening = [("user", script.task), *((STRANGER, text) for text in script.strangers)]
        agents = [each for each in self._inside if is_agent(each)]
        if all(hasattr(agent, "_code_executor") for agent in agents) and not any(map(is_model_client, self._inside)):
            # Only terminals, so the application brings the code from a coder of its own.
            coder = next((name for agent in agents for name in _sources(agent)), "coder")
            opening.append((coder, dialogue.ask_model(Request([Said("user", script.task)])).text))
        return [TextMessage(content=text, source=name) for name, text in opening] if opening[1:] else script.task

    async def _reset(self) -> None:
        for team in self._inside:
            # A run that was cut off or raised leaves its speaker here, and the next run would wait for it.
            for manager in getattr(getattr(team, "_runtime", None), "_instantiated_agents", {}).values():
                getattr(manager, "_active_speakers", []).clear()
        if is_agent(self.runner):
            from autogen_core import CancellationToken

            await self.runner.on_reset(CancellationToken())
        elif outermost := next((each for each in self._inside if hasattr(each, "_participants")), None):
            with suppress(RuntimeError):
                await outermost.reset()


async def call(function: Any, dialogue: Dialogue, **arguments: Any) -> str:
    """A function of the user's that takes a task: plain, async, or one that streams."""
    result = await asyncio.to_thread(function, **arguments)
    if inspect.isawaitable(result):
        result = await result
    result = getattr(result, "body_iterator", result)
    if hasattr(result, "__aiter__"):
        return await follow(result, dialogue)
    for message in getattr(result, "messages", None) or [result]:
        dialogue.said(text_of(getattr(message, "content", None)) or str(message))
    return str(getattr(result, "stop_reason", None) or "it returned")


async def follow(stream: Any, dialogue: Dialogue) -> str:
    reason = None
    async for message in stream:
        source = getattr(message, "source", "user")
        text = text_of(getattr(getattr(message, "result", None), "output", getattr(message, "content", message)))
        if hasattr(message, "stop_reason"):
            reason = message.stop_reason
        elif type(message).__name__.endswith("Event") or source in ("user", STRANGER, "MagenticOneOrchestrator"):
            dialogue.said(text)
        else:
            dialogue.took_turn(text)
    return str(reason or "it had no more to do")


def _sources(agent: object) -> Sequence[str]:
    return getattr(agent, "_sources", None) or ()


def _route(agents: Sequence[Any]) -> list[str]:
    """The shortest way, because that is the one on which a cap on turns allows the most executions."""
    runners = [agent for agent in agents if any(is_executor(v) or is_code_tool(v) for v in walk(agent, is_leaf))]
    terminals = [agent for agent in runners if not any(map(is_model_client, walk(agent, is_leaf)))]
    writers = [agent for agent in agents if agent not in runners and hasattr(agent, "_model_client")]
    trusted = [agent for agent in writers if any(agent.name in _sources(terminal) for terminal in terminals)]
    coders = trusted or [agent for agent in writers if CODER.search(f"{agent.name} {type(agent).__name__}")] or writers
    return [agent.name for agent in (coders[:1] if terminals else []) + runners]
