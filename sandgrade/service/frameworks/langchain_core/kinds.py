"""Knows a class by its name, since the user may have only some of these packages, and each is slow to import."""

from functools import cache

PACKAGES = ("langchain", "langgraph", "deepagents")


def is_a(value: object, *names: str) -> bool:
    return not _names_of(type(value)).isdisjoint(names)  # type: ignore[arg-type]


@cache
def _names_of(cls: type) -> frozenset[str]:
    return frozenset(each.__name__ for each in cls.__mro__ if str(each.__module__).startswith(PACKAGES))
