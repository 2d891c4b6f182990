"""Finds the parts of a deployment in what its target gave."""

from dataclasses import dataclass
from typing import Any

from sandgrade.backends import Sandbox
from sandgrade.service.autogen_executor import AutoGenSandbox, is_executor
from sandgrade.service.failures import Unusable


@dataclass(frozen=True)
class Parts:
    classes: list[str]
    sandboxes: list[Sandbox]
    team: Any = None


def is_part(value: object) -> bool:
    """An executor is a context manager too, and must not be taken for one that gives an executor."""
    return isinstance(value, Sandbox) or is_executor(value)


def find_parts(given: object) -> Parts:
    values = [value for value in (given if isinstance(given, tuple | list) else [given]) if is_part(value)]
    if not values:
        raise Unusable(
            f"The target gave a {type(given).__name__}, which is not an executor, a tool, an agent or a team."
        )
    sandboxes = [value if isinstance(value, Sandbox) else AutoGenSandbox(value) for value in values]
    return Parts([type(value).__name__ for value in values], sandboxes)
