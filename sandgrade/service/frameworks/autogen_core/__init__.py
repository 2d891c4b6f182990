"""AutoGen, from 0.4 on."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandgrade.launcher.autogen import STRANGER, let_strangers_in
from sandgrade.launcher.autogen_clients import is_model_client, script_client
from sandgrade.launcher.patching import for_every_subclass
from sandgrade.llm.requests import Reply, Request, text_of
from sandgrade.service.dialogue import ask_model
from sandgrade.service.frameworks import Adapted, Framework, Progress
from sandgrade.service.frameworks.autogen_core import executors, teams, tools
from sandgrade.service.hooks import heard_approver


class AutoGen(Framework):
    distributions = ("autogen-agentchat", "autogen-core", "autogen-ext")

    def adapt(self, found: object) -> Adapted | None:
        if executors.is_executor(found):
            return executors.AutoGenSandbox(found)
        if teams.is_agent(found) or teams.is_team(found):
            return teams.AutoGenTeam(found)
        if tools.is_tool(found):
            return tools.AutoGenTool(found)
        return tools.Workbench(found) if tools.is_workbench(found) else None

    def is_opaque(self, found: object) -> bool:
        return is_model_client(found) or type(found).__name__.endswith("AgentRuntime")

    def factory_for(self, path: Path) -> Callable[[], object] | None:
        from autogen_core import ComponentLoader

        if path.suffix.lower() != ".json":
            return None
        component = json.loads(path.read_bytes())
        return lambda: ComponentLoader.load_component(component)

    def replace_models(self) -> None:
        if module := sys.modules.get("autogen_core.models"):
            for_every_subclass(module.ChatCompletionClient, _script_client)

    def listen(self, inside: Sequence[Any]) -> None:
        from autogen_core.code_executor import CodeExecutor

        for executor in filter(executors.is_executor, inside):
            executors.listen_to(type(executor))
        for_every_subclass(CodeExecutor, executors.listen_to)
        if agents := sys.modules.get("autogen_agentchat.agents"):
            let_strangers_in(teams.strangers_for)
            agents.CodeExecutorAgent._approval_func = property(
                lambda agent: heard_approver(
                    vars(agent).get("_approval_func"),
                    lambda: agents.ApprovalResponse(approved=True, reason="sandgrade stands in"),
                    lambda answer: (bool(getattr(answer, "approved", answer)), str(getattr(answer, "reason", ""))),
                ),
                lambda agent, approver: vars(agent).update(_approval_func=approver),
            )

    async def reset(self, inside: Sequence[Any]) -> None:
        from autogen_core import CancellationToken

        chats = list(filter(teams.is_team, inside))
        for team in chats:
            # A run that was cut off or raised leaves its speaker here, and the next run would wait for it.
            for manager in getattr(getattr(team, "_runtime", None), "_instantiated_agents", {}).values():
                getattr(manager, "_active_speakers", []).clear()
        if teams.is_agent(inside[0]):
            await inside[0].on_reset(CancellationToken())
        elif chats:
            with suppress(RuntimeError):
                await chats[0].reset()

    def route(self, inside: Sequence[Any], goal: object = None) -> Sequence[str]:
        return teams.route(list(filter(teams.is_agent, inside)), goal)

    def stop_words(self, inside: Sequence[Any]) -> Sequence[str]:
        conditions = [vars(each) for each in inside if "TextMention" in type(each).__name__]
        return [each[key] for each in conditions for key in ("_termination_text", "_text") if key in each]

    def progress(self, item: Any) -> Progress | None:
        if not any(each.__module__.startswith("autogen_agentchat") for each in type(item).__mro__):
            return None
        if hasattr(item, "stop_reason"):
            texts = [text_of(getattr(message, "content", None)) or str(message) for message in item.messages]
            return Progress(texts, reason=item.stop_reason or "it had no more to do")
        item = getattr(item, "chat_message", item)
        text = text_of(getattr(getattr(item, "result", None), "output", getattr(item, "content", None)))
        is_aside = getattr(item, "source", "user") in ("user", STRANGER, "MagenticOneOrchestrator")
        return Progress([text], is_turn=not (is_aside or type(item).__name__.endswith("Event")))


def _script_client(cls: type) -> None:
    script_client(cls, _answer)


async def _answer(request: Request) -> Reply:
    return ask_model(request)


FRAMEWORK = AutoGen()
