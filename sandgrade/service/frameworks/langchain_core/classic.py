"""LangChain's classic `AgentExecutor`. Its agent may call tools in prose, which a parser of its own then reads."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from sandgrade.launcher.patching import around
from sandgrade.llm.requests import Reply, Said
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks import is_leaf
from sandgrade.service.frameworks._runs import RunTeam, in_thread, run_of
from sandgrade.service.frameworks.langchain_core.graphs import is_only_async
from sandgrade.service.frameworks.langchain_core.kinds import is_a
from sandgrade.service.handlers import MESSAGE_NAMES
from sandgrade.service.walking import walk

PACKAGES = ("langchain_classic", "langchain")
ENDED = "the agent gave its final answer, or met its cap"


def adapt(found: object) -> RunTeam | None:
    run = run_of(found, lambda each: is_a(each, "AgentExecutor"))
    return ExecutorTeam(found, run) if run else None


def executor_classes() -> list[Any]:
    modules = (sys.modules.get(f"{package}.agents.agent") for package in PACKAGES)
    return [vars(module)["AgentExecutor"] for module in modules if module and "AgentExecutor" in vars(module)]


class ExecutorTeam(RunTeam):
    async def drive(self, dialogue: Dialogue) -> str:
        executor, options, task = self.run.agent, self.run.options, dialogue.as_one_message()
        given = options["input"] if isinstance(options.get("input"), dict) else {"input": task, "chat_history": []}
        given = given | {key: task for key in given if key in MESSAGE_NAMES}
        if any(map(is_only_async, self.inside)):
            await executor.ainvoke(given, options.get("config"))
        else:
            await in_thread(executor.invoke, given, options.get("config"))
        return ENDED


class Planning(NamedTuple):
    """An executor that is about to ask its model, with the calls that it has made so far."""

    executor: Any
    steps: list[tuple[Any, object]]

    @property
    def messages(self) -> list[Said]:
        pairs = ((Said("assistant", action.log), Said("tool", str(result))) for action, result in self.steps)
        return [said for pair in pairs for said in pair]

    def spelt(self, reply: Reply) -> str:
        """In the first form that the agent's parser reads as it is meant. Prose has room for one call."""
        name, arguments = reply.calls[0] if reply.calls else (None, {"text": reply.text})
        value = next(iter(arguments.values())) if len(arguments) == 1 else arguments
        text = value if isinstance(value, str) else json.dumps(value)
        # A fence in the value would end the one round it.
        blob = json.dumps({"action": name or "Final Answer", "action_input": value}).replace("`", r"\u0060")
        forms = [f"Action: {name}\nAction Input: {text}" if name else f"Final Answer: {text}", f"```json\n{blob}\n```"]
        if name:
            forms.append(f"<tool>{name}</tool><tool_input>{text}</tool_input>")
        else:
            forms += [f"<final_answer>{text}</final_answer>", f"AI: {text}"]
        parsers = [each for each in walk(self.executor.agent, is_leaf) if is_a(each, "AgentOutputParser")]
        for form in forms:
            with suppress(Exception):
                if getattr(parsers[0].parse(form), "tool", None) == name:
                    return form
        return forms[0]


_PLANNING: ContextVar[list[Planning]] = ContextVar("planning")


def planning() -> Planning | None:
    """Only once for each step, so a model that a tool asks is not taken for the agent's."""
    waiting = _PLANNING.get([])
    return waiting.pop() if waiting else None


@cache
def notice_planning(cls: Any) -> None:
    @contextmanager
    def noticed(executor: Any, steps: list[Any]) -> Iterator[list[Any]]:
        _PLANNING.set([Planning(executor, list(steps))])
        yield []

    cls._prepare_intermediate_steps = around(cls._prepare_intermediate_steps, noticed)
