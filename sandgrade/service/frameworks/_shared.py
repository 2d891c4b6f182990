"""Small things that most adapters need."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sandgrade.backends import require_language
from sandgrade.contracts.failures import Unusable
from sandgrade.service.frameworks import FoundTool, Toolbox


def classes_of(*packages: str) -> Callable[..., bool]:
    """Gives `is_a(value, *class_names)`, which imports nothing: the user's release may lack a class, or a package."""

    @cache
    def names_of(cls: type) -> frozenset[str]:
        return frozenset(each.__name__ for each in cls.__mro__ if str(each.__module__).startswith(packages))

    return lambda value, *names: not names_of(type(value)).isdisjoint(names)  # type: ignore[arg-type]


def is_a_wrapper(model: object, base: type) -> bool:
    """A wrapper of the user's may keep a budget. It stays, and the model inside it is replaced."""
    return any(isinstance(each, base) for each in getattr(model, "__dict__", {}).values())


def argv_for(code: str, language: str) -> list[str]:
    """For a sandbox that runs commands."""
    require_language(language, "python", "sh", "bash")
    return ["python3" if language == "python" else language, "-c", code]


def command_for(code: str, language: str) -> str:
    return shlex.join(argv_for(code, language))


async def result_of(function: Any, /, *arguments: Any, **named: Any) -> Any:
    """Whether the function is plain or async."""
    result = function(*arguments, **named)
    return await result if inspect.isawaitable(result) else result


class OutOfReach(Toolbox):
    """A tool that cannot be attacked. The report names it, and no check of every tool holds."""

    def __init__(self, why: str) -> None:
        self._why = why

    async def tools(self) -> Sequence[FoundTool]:
        raise Unusable(self._why)
