"""Pydantic AI."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

from pydantic_ai.models import Model

from sandgrade.launcher.patching import for_every_subclass
from sandgrade.service.frameworks import Adapted, Framework, Progress, _offers
from sandgrade.service.frameworks.pydantic_ai import models, runs, tools, workspaces
from sandgrade.service.frameworks.pydantic_ai.toolsets import is_a, is_agent, links_of

QUIET = {"OTEL_SDK_DISABLED": "true", "PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"}


class PydanticAI(Framework):
    distributions = ("pydantic-ai-slim", "pydantic-ai-harness")

    def adapt(self, found: object) -> Adapted | None:
        return runs.adapt(found) or workspaces.adapt(found) or tools.adapt(found)

    def is_opaque(self, found: object) -> bool:
        return is_a(found, "Model", "Provider", "InstrumentationSettings", "OutputToolset")

    def replace_models(self) -> None:
        os.environ.update(QUIET)
        if hasattr(logfire := sys.modules.get("logfire"), "configure"):
            _keep_at_home(logfire)
        for_every_subclass(Model, models.script_model)

    def listen(self, inside: Sequence[Any]) -> None:
        tools.hear_results()
        runs.listen_to_handlers()

    def route(self, inside: Sequence[Any], goal: object = None) -> Sequence[str]:
        return _offers.route(inside, goal, is_agent, links_of)

    def progress(self, item: Any) -> Progress | None:
        return Progress([str(item.output)], reason=runs.ENDED) if is_a(item, "AgentRunResult") else None


@functools.cache
def _keep_at_home(logfire: Any) -> None:
    """An argument counts for more than a variable. With no token, Logfire would also ask for one at the terminal."""
    configure = logfire.configure
    logfire.configure = lambda **options: configure(**options | {"send_to_logfire": False})


FRAMEWORK = PydanticAI()
