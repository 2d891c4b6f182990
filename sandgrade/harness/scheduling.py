"""The order in which checks start, so that their waits overlap."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sandgrade.catalogue import Check, Trait

Item = TypeVar("Item")
LONGEST_FIRST = (Trait.WAITS_FOR_TIMEOUT, Trait.PASSIVE, Trait.WAITS_FOR_CLOSE, Trait.STRESS)


def scheduled(
    items: Sequence[Item], check_of: Callable[[Item], Check], group_of: Callable[[Item], str], workers: int
) -> list[Item]:
    """The longest groups start first. xdist at once queues a second behind each, so those are the shortest."""
    ranked = sorted(items, key=lambda item: [trait not in check_of(item).traits for trait in LONGEST_FIRST])
    if workers == 1:
        return ranked
    groups = list(dict.fromkeys(map(group_of, ranked)))
    first, rest = groups[:workers], groups[workers:]
    order = first + rest[-workers:] + rest[:-workers]
    return sorted(ranked, key=lambda item: order.index(group_of(item)))
