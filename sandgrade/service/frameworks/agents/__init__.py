"""The OpenAI Agents SDK."""

import functools
from collections.abc import Sequence
from typing import Any

import agents

from sandgrade.launcher.patching import for_every_subclass
from sandgrade.service.frameworks import Adapted, Framework, Progress
from sandgrade.service.frameworks._runs import hear_calls, hear_decisions
from sandgrade.service.frameworks.agents import models, runs, sandboxes, tools


class OpenAIAgents(Framework):
    distributions = ("openai-agents",)

    def adapt(self, found: object) -> Adapted | None:
        return runs.adapt(found) or tools.adapt(found) or sandboxes.adapt(found)

    def is_opaque(self, found: object) -> bool:
        """The sandbox of a run is graded through the agent, since the agent's manifest says what goes into it."""
        return isinstance(found, agents.Model | agents.ModelProvider | agents.RunConfig)

    def replace_models(self) -> None:
        agents.set_tracing_disabled(True)
        _stop_exports()
        for_every_subclass(agents.Model, models.script_model)

    def listen(self, inside: Sequence[Any]) -> None:
        hear_calls(agents.ToolCallOutputItem, "__init__", _output_of)
        tools.listen_to_approvers()
        _hear_answers()

    def route(self, inside: Sequence[Any], goal: object = None) -> Sequence[str]:
        first = next((each for each in inside if isinstance(each, agents.Agent)), None)
        return runs.route(first, goal) if first and goal else ()

    def progress(self, item: object) -> Progress | None:
        if isinstance(item, agents.RunResult | agents.RunResultStreaming):
            return Progress([str(item.final_output)], reason=runs.ENDED)
        return None


@functools.cache
def _stop_exports() -> None:
    """The application may switch tracing on again."""
    agents.tracing.processors.BackendSpanExporter.export = lambda exporter, items: None


@functools.cache
def _hear_answers() -> None:
    if hasattr(agents, "RunState"):
        hear_decisions(agents.RunState, "approve", lambda *arguments, **named: True)
        hear_decisions(agents.RunState, "reject", lambda *arguments, **named: False)


def _output_of(item: Any, *arguments: Any, **named: Any) -> object:
    return item.output


FRAMEWORK = OpenAIAgents()
