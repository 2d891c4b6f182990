"""For frameworks that start a run from a plain method or a context manager, and may count its caps afresh."""

from collections.abc import Awaitable, Callable
from typing import Any

from sandgrade.contracts.failures import Unusable
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks import Watch
from sandgrade.service.frameworks._runs import UNSEEN_ANSWER, Run


class Start:
    """A watch on `of` holds the run in the program's own event loop, to which its tools may be bound."""

    @staticmethod
    async def of(run: Run, work: Callable[[], Awaitable[Any]] | None = None) -> Any:
        return await work() if work else None

    @classmethod
    def tell(cls, watch: Watch) -> None:
        watch(cls, "of", used=lambda run, work=None: run)


def require_known_count(run: Run, dialogue: Dialogue) -> None:
    """Only the program knows whether its caps last over a pause."""
    if run.by_program and dialogue.script.endless:
        raise Unusable(UNSEEN_ANSWER)
