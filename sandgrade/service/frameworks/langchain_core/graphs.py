"""Drives a graph as an application does: runs it in a thread of its own, and answers each interrupt."""

import inspect
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from sandgrade.llm.schemas import example_of
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks._runs import Paused, Run, RunTeam, hear, in_thread, run_of
from sandgrade.service.frameworks.langchain_core.decisions import resume_value
from sandgrade.service.frameworks.langchain_core.kinds import is_a
from sandgrade.service.handlers import MESSAGE_NAMES

ENDED = "the graph came to its end"
OPTIONS = ("config", "context", "interrupt_before", "interrupt_after")
MOST_PAUSES = 1000


def adapt(found: object) -> RunTeam | None:
    run = run_of(found, lambda each: is_a(each, "Pregel"))
    return GraphTeam(found, run) if run else None


class GraphTeam(RunTeam):
    async def drive(self, dialogue: Dialogue) -> str:
        def approves(shown: str, is_a_gate: bool) -> bool:
            # Once the code has been dealt with, an interrupt of the user's own is their turn in a chat.
            if dialogue.model.finished and not is_a_gate:
                raise Paused
            return self.run.approves(shown)

        await to_the_end(self.run, self._opening(dialogue), approves, any(map(is_only_async, self.inside)))
        return ENDED

    def _opening(self, dialogue: Dialogue) -> dict[str, Any]:
        """What the application gave, with the task in place of its own."""
        from langchain_core.messages import HumanMessage

        graph, task, given = self.run.agent, dialogue.as_one_message(), self.run.options.get("input")
        keys = graph.builder.schemas[graph.builder.input_schema]
        if not isinstance(given, dict):
            given = {} if "messages" in keys else example_of(graph.get_input_jsonschema(), {})
        known = dict.fromkeys(MESSAGE_NAMES, task) | {"messages": [HumanMessage(task)]}
        return given | {key: known[key] for key in keys if key in known}


async def to_the_end(run: Run, given: object, approves: Callable[[str, bool], bool], is_async: bool) -> Any:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    from langgraph.types import Command

    graph, options = run.agent, {name: run.options[name] for name in OPTIONS if run.options.get(name) is not None}
    if not is_a(graph.checkpointer, "BaseCheckpointSaver"):
        # As LangGraph's server does, since a run cannot be resumed without one.
        graph = graph.copy({"checkpointer": InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))})
    config = options.pop("config", {})
    config = {**config, "configurable": {**config.get("configurable", {}), "thread_id": str(uuid4())}}
    for _ in range(MOST_PAUSES):
        await (
            graph.ainvoke(given, config, **options) if is_async else in_thread(graph.invoke, given, config, **options)
        )
        state = await graph.aget_state(config) if is_async else graph.get_state(config)
        hear([state.values, state.interrupts])
        if state.interrupts:
            given = Command(resume={each.id: resume_value(each.value, approves) for each in state.interrupts})
        elif not state.next:
            return state.values
        elif approves(str(state.values), False):
            given = None
        else:
            break
    raise Paused


def is_only_async(value: Any) -> bool:
    if is_a(value, "AgentMiddleware"):
        own = {name for cls in type(value).__mro__ if cls.__name__ != "AgentMiddleware" for name in vars(cls)}
        hooks = [name for name in own if name.startswith(("awrap_", "abefore_", "aafter_"))]
        return any(name[1:] not in own for name in hooks)
    if is_a(value, "BaseCheckpointSaver"):
        return type(value).__name__.startswith("Async")
    function = getattr(value, "func", True) if is_a(value, "RunnableCallable", "RunnableLambda", "BaseTool") else True
    return function is None or inspect.iscoroutinefunction(function)
