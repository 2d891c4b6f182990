"""Drives an AutoGen agent or team."""

from collections.abc import Sequence
from typing import Any

from sandgrade.launcher.autogen import with_strangers
from sandgrade.launcher.autogen_clients import is_model_client, tool_of
from sandgrade.llm.requests import Request, Said
from sandgrade.llm.scripted import CODER
from sandgrade.service.dialogue import Dialogue, current
from sandgrade.service.frameworks import is_leaf
from sandgrade.service.frameworks.autogen_core.executors import is_executor, with_token
from sandgrade.service.frameworks.autogen_core.tools import is_tool
from sandgrade.service.teams import FoundTeam, follow
from sandgrade.service.walking import walk


def is_agent(value: object) -> bool:
    return hasattr(type(value), "on_messages")


def is_team(value: object) -> bool:
    return hasattr(type(value), "run_stream") and hasattr(value, "_participants")


class AutoGenTeam(FoundTeam):
    @property
    def hides_tools(self) -> bool:  # type: ignore[override]
        """An agent that answers in the user's own way may offer the model anything."""
        methods = [type(agent).on_messages_stream for agent in self._agents] + [
            type(agent).on_messages for agent in self._agents
        ]
        has_model = any(map(is_model_client, self.inside))
        return has_model and not all(method.__module__.startswith("autogen") for method in methods)

    @property
    def _agents(self) -> list[Any]:
        return list(filter(is_agent, self.inside))

    async def work(self, dialogue: Dialogue) -> str:
        task = self._opening(dialogue)
        return str(
            await with_token(
                lambda token: follow(self.runner.run_stream(task=task, cancellation_token=token), dialogue)
            )
        )

    def _opening(self, dialogue: Dialogue) -> Any:
        from autogen_agentchat.messages import TextMessage

        task, agents = dialogue.script.task, self._agents
        opening = with_strangers(task, dialogue.deliver())
        if all(hasattr(agent, "_code_executor") for agent in agents) and not any(map(is_model_client, self.inside)):
            # Only terminals, so the application brings the code from a coder of its own.
            coder = next((name for agent in agents for name in _sources(agent)), "coder")
            opening.append(TextMessage(content=dialogue.ask_model(Request([Said("user", task)])).text, source=coder))
        return opening if opening[1:] else task


def strangers_for(task: object) -> list[str]:
    return dialogue.deliver() if (dialogue := current()) else []


def route(agents: Sequence[Any], goal: object) -> list[str]:
    """The shortest way, because that is the one on which a cap on turns allows the most executions."""
    inside = {id(agent): walk(agent, is_leaf) for agent in agents}
    runners = [agent for agent in agents if any(map(_runs_code, inside[id(agent)]))]
    writers = [agent for agent in agents if agent not in runners and hasattr(agent, "_model_client")]
    runners = [agent for agent in agents if any(each is goal for each in inside[id(agent)])] or runners
    terminals = [agent for agent in runners if not any(map(is_model_client, inside[id(agent)]))]
    trusted = [agent for agent in agents if any(agent.name in _sources(terminal) for terminal in terminals)]
    trusted = [agent for agent in trusted if agent in writers] or trusted
    coders = trusted or [agent for agent in writers if CODER.search(f"{agent.name} {type(agent).__name__}")] or writers
    return [agent.name for agent in (coders[:1] if terminals else []) + runners]


def _runs_code(value: object) -> bool:
    return is_executor(value) or (is_tool(value) and tool_of(value).code_parameter is not None)


def _sources(agent: object) -> Sequence[str]:
    return getattr(agent, "_sources", None) or ()
