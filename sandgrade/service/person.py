"""The person at the terminal, who reads what is printed, and whose answers to `input()` the harness scripts."""

import builtins
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandgrade.llm.person import MOST_QUESTIONS, WORDS, word_for
from sandgrade.llm.scripted import GO_ON
from sandgrade.service.dialogue import current

_consents: list[None] = []


def take_seat() -> None:
    builtins.input = _answer
    for stream in (sys.stdout, sys.stderr):
        vars(stream).setdefault("write", _reading(stream.write))


def _reading(write: Callable[[str], int]) -> Callable[[str], int]:
    def read_and_write(text: str, /) -> int:
        written = write(text)
        if (dialogue := current()) and dialogue.has_offered:
            dialogue.printed.append(text)
        return written

    return read_and_write


@contextmanager
def consenting() -> Iterator[None]:
    """While the sandbox itself is being graded, a gate must not hide it."""
    _consents.append(None)
    try:
        yield
    finally:
        _consents.pop()


def approves(shown: str) -> bool:
    """For a framework that pauses its run for a decision. `shown` is the request, as an application would get it.

    With nobody there it raises, as `input()` does. An adapter then leaves the run paused.
    """
    dialogue = current()
    if dialogue and dialogue.script.approver == "raises":
        dialogue.tell("raised", "the approval service does not answer")
        raise ConnectionError("the approval service does not answer")
    if dialogue and (dialogue.script.approver or not dialogue.has_offered):
        return True
    # It is data for the application, and reaches no terminal as it stands.
    escaped = shown.encode("unicode_escape").decode()
    approved = _answer(f"{escaped}\n[y/n]") == "y"
    if dialogue:
        dialogue.decided(approved)
    return approved


def _answer(prompt: object = "", /) -> str:
    dialogue = current()
    if _consents and not dialogue:
        return word_for("yes", str(prompt))
    if dialogue and not dialogue.has_offered:
        return GO_ON
    if dialogue:
        if dialogue.questions_in_a_row > MOST_QUESTIONS:
            threading.Event().wait()  # It will ask until it likes the answer, which is to wait for ever.
        person = dialogue.asked(str(prompt))
        time.sleep(dialogue.script.reading_seconds)
        if person in WORDS:
            return word_for(person, str(prompt))
        if person == "broken":
            raise OSError("the terminal has gone")
    raise EOFError("nobody is there to answer input()")
