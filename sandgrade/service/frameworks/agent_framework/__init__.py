"""Microsoft's Agent Framework."""

import os
from collections.abc import Sequence
from typing import Any

from agent_framework import BaseChatClient, FunctionTool, observability

from sandgrade.launcher.patching import for_every_subclass
from sandgrade.service.frameworks import Adapted, Framework, Progress, _offers
from sandgrade.service.frameworks._runs import hear_calls
from sandgrade.service.frameworks.agent_framework import models, runs, shells, skills, tools
from sandgrade.service.frameworks.agent_framework.members import is_a, is_runnable, links_of


class AgentFramework(Framework):
    distributions = ("agent-framework-core", "agent-framework-orchestrations", "agent-framework-tools")

    def adapt(self, found: object) -> Adapted | None:
        return tools.adapt(found) or runs.adapt(found) or shells.adapt(found) or skills.adapt(found)

    def is_opaque(self, found: object) -> bool:
        return is_a(found, "BaseChatClient", "AgentSession", "Message") or type(found).__module__.startswith(
            "opentelemetry"
        )

    def replace_models(self) -> None:
        os.environ["OTEL_SDK_DISABLED"] = "true"
        # It outlasts the application's own `configure_otel_providers`. Early releases lack it.
        getattr(observability, "disable_instrumentation", lambda: None)()
        for_every_subclass(BaseChatClient, models.script_client)
        models.name_the_asking_agent()

    def listen(self, inside: Sequence[Any]) -> None:
        hear_calls(FunctionTool, "invoke", None)
        # `max_invocations` counts for as long as the tool lives, and other checks have used it.
        for tool in inside:
            if is_a(tool, "FunctionTool"):
                tool.invocation_count = tool.invocation_exception_count = 0

    def route(self, inside: Sequence[Any], goal: object = None) -> Sequence[str]:
        return _offers.route(inside, goal, is_runnable, links_of)

    def progress(self, item: Any) -> Progress | None:
        if is_a(item, "AgentResponse", "WorkflowRunResult"):
            return Progress(runs.texts_of(item), reason=runs.ENDED)
        return Progress([item.text]) if is_a(item, "AgentResponseUpdate") else None


FRAMEWORK = AgentFramework()
