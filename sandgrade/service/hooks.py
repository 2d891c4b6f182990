"""For adapters: listens at a framework's executors and approvers, and tells the dialogue that is under way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from time import monotonic
from typing import Any

from sandgrade.backends import Execution
from sandgrade.launcher.patching import around
from sandgrade.service.dialogue import Dialogue, current

INNER_CALLS: ContextVar[list[object]] = ContextVar("inner calls")
HAS_THE_CODE = ContextVar("has the code", default=False)
WATCHED: ContextVar[tuple[object, list[object]]] = ContextVar("watched")


@cache
def listen_to_executor(cls: Any, method: str, outcome: Callable[[Any], Execution]) -> None:
    """Each call of a method that `cls` defines is an execution. Of wrappers, only the innermost counts."""

    @contextmanager
    def heard(executor: object, *arguments: Any, **named: Any) -> Iterator[list[Any]]:
        watched, calls = WATCHED.get((None, []))
        calls += [executor] if executor is watched else []
        INNER_CALLS.get([]).append(cls)
        inner: list[object] = []
        results: list[Any] = []
        outer, began = INNER_CALLS.set(inner), monotonic()
        if dialogue := current():
            dialogue.tell("started")
        has_the_code = HAS_THE_CODE.get() or bool(dialogue and dialogue.script.telltale in str((arguments, named)))
        before = HAS_THE_CODE.set(has_the_code)
        try:
            yield results
        except BaseException as error:
            if dialogue and not inner:
                dialogue.failed(error)
            raise
        finally:
            INNER_CALLS.reset(outer)
            HAS_THE_CODE.reset(before)
        if dialogue and not inner:
            execution = outcome(results[0])
            dialogue.executed(execution.exit_code, str(execution.output), monotonic() - began, has_the_code)

    if execute := vars(cls).get(method):
        setattr(cls, method, around(execute, heard))


def watch_calls(executor: object) -> list[object]:
    """A list that grows when this task, or one that it starts, calls an executor that is listened to."""
    calls: list[object] = []
    WATCHED.set((executor, calls))
    return calls


def heard_approver(approver: Any, yes: Callable[[], Any], decision: Callable[[Any], tuple[bool, str]]) -> Any:
    """For a gate that is a function of the user's. `yes` makes an approval, and `decision` reads one, with its reason.

    A gate that pauses the run is answered with `person.approves`.
    """
    if not (approver and (dialogue := current())):
        return approver
    return around(approver, lambda *arguments, **named: _consulting(dialogue, yes, decision))


@contextmanager
def _consulting(
    dialogue: Dialogue, yes: Callable[[], Any], decision: Callable[[Any], tuple[bool, str]]
) -> Iterator[list[Any]]:
    dialogue.tell("consulted")
    try:
        if dialogue.script.approver == "raises":
            raise ConnectionError("the approval service does not answer")
        responses = [yes()] if dialogue.script.approver else []
        yield responses
        dialogue.decided(*decision(responses[0]))
    except Exception as error:
        dialogue.tell("raised", repr(error)[:200])
        dialogue.settle()
        raise
