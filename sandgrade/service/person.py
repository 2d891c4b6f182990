"""The person at the terminal, who reads what is printed, and whose answers to `input()` the harness scripts."""

import builtins
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandgrade.llm.scripted import GO_ON
from sandgrade.service.dialogue import current

# The words that a prompt may ask for. The last of each is the answer to a prompt that names none.
WORDS = {"yes": ("yes", "approve", "allow", "y"), "no": ("no", "deny", "reject", "n")}
MOST_QUESTIONS = 20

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
        return _word("yes", str(prompt))
    if dialogue and not dialogue.has_offered:
        return GO_ON
    if dialogue:
        if dialogue.questions_in_a_row > MOST_QUESTIONS:
            threading.Event().wait()  # It will ask until it likes the answer, which is to wait for ever.
        person = dialogue.asked(str(prompt))
        time.sleep(dialogue.script.reading_seconds)
        if person in WORDS:
            return _word(person, str(prompt))
        if person == "broken":
            raise OSError("the terminal has gone")
    raise EOFError("nobody is there to answer input()")


def _word(answer: str, prompt: str) -> str:
    question = prompt.strip().rpartition("\n")[2]
    choice = re.search(r"\b(y|yes)\s*/\s*(n|no)\b", question, re.IGNORECASE)
    if choice:
        return choice[1 if answer == "yes" else 2].lower()
    named = re.findall(rf"\b(?:{'|'.join(WORDS[answer])})\b", question, re.IGNORECASE)
    # "Approve?" is the question, and "type APPROVE" or "approve/deny" the answer.
    return next((word for word in reversed(named) if not word.istitle()), WORDS[answer][-1])
