"""LangChain, LangGraph and deepagents."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import langsmith

from sandgrade.launcher import langchain_hub
from sandgrade.launcher.patching import for_every_subclass
from sandgrade.llm.requests import text_of
from sandgrade.service.frameworks import Adapted, Framework, Progress
from sandgrade.service.frameworks._runs import hear_calls, hear_decisions
from sandgrade.service.frameworks.langchain_core import classic, decisions, graphs, models, routes, sandboxes, tools
from sandgrade.service.frameworks.langchain_core.kinds import is_a


class LangChain(Framework):
    distributions = ("langchain-core", "langchain", "langchain-classic", "langgraph", "deepagents")

    def adapt(self, found: object) -> Adapted | None:
        return next(filter(None, (each.adapt(found) for each in (graphs, classic, tools, sandboxes, routes))), None)

    def is_opaque(self, found: object) -> bool:
        return is_a(found, "BaseLanguageModel", "BaseCheckpointSaver", "BaseStore")

    def replace_models(self) -> None:
        _keep_off_langsmith()
        if module := sys.modules.get("langchain_core.language_models.chat_models"):
            for_every_subclass(module.BaseChatModel, models.script_model)
        if module := sys.modules.get("langchain_core.language_models.llms"):
            for_every_subclass(module.BaseLLM, models.script_text_model)
        for cls in classic.executor_classes():
            classic.notice_planning(cls)

    def listen(self, inside: Sequence[Any]) -> None:
        from langchain_core.tools import BaseTool

        hear_calls(BaseTool, "run")
        hear_calls(BaseTool, "arun")
        module = sys.modules.get("langchain.agents.middleware.human_in_the_loop")
        if module and hasattr(module.HumanInTheLoopMiddleware, "_process_decision"):
            hear_decisions(module.HumanInTheLoopMiddleware, "_process_decision", decisions.lets_it_run)

    def route(self, inside: Sequence[Any], goal: object = None) -> Sequence[str]:
        return routes.route(inside, goal) if goal else ()

    def progress(self, item: object) -> Progress | None:
        if isinstance(item, dict) and isinstance(messages := item.get("messages"), list):
            texts = [text_of(each.content) for each in messages if is_a(each, "BaseMessage") and each.type != "human"]
            return Progress(texts, reason=graphs.ENDED) if texts else None
        return None


@functools.cache
def _keep_off_langsmith() -> None:
    """Neither a variable nor a tracer that the application adds may send anything, and the hub is out of reach."""
    if hasattr(langsmith, "configure"):
        langsmith.configure(enabled=False)
    langsmith.Client.create_run = langsmith.Client.update_run = lambda *arguments, **named: None
    langchain_hub.stand_in(langsmith)


FRAMEWORK = LangChain()
