"""Finds what became of the model's code in all that a program sends its model, or shows its user."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

from sandgrade.llm.play import without_quotes_of
from sandgrade.llm.requests import Request, Said
from sandgrade.llm.scripted import GO_ON

PROOF = re.compile(r"<\d+:")
ANSWER = re.compile(r"<(\d+):(\[.{0,40000}?\]):\1>", re.DOTALL)
BREAK = re.compile(r" *[│┃|]? *\n *[│┃|]? ?")
ESCAPE = re.compile(r"\\([\\'\"])")
# What a team says between a piece of code and its result.
ONLY_TALK = re.compile(rf"No code blocks? found|Transferred to |{re.escape(GO_ON)}|^\W*(\w+: )?```\w*\W*$")
VARYING = re.compile(r"\S*[\d/]\S*")


def agent_of(request: Request) -> str:
    """The same for each request that has the same instructions and tools, whatever their dates and paths."""
    instructions = " ".join(said.text[:2000] for said in request.messages if said.role == "system")
    traits = [VARYING.sub("", instructions)[:400], sorted(tool.name for tool in request.tools)]
    return f"{crc32(ascii(traits).encode()):x}"


class Memory:
    """The lines that a task's requests have held so far."""

    def __init__(self) -> None:
        self._lines = Counter[str]()
        self._proofs: set[str] = set()

    def new_lines(self, request: Request) -> list[str]:
        lines = Counter(line for said in request.messages if said.role != "system" for line in said.text.splitlines())
        new, self._lines = lines - self._lines, lines | self._lines
        self._proofs.update(found for line in new for found in PROOF.findall(line))
        return list(new)

    def is_old(self, line: str) -> bool:
        """A screen may show the task, or an earlier result, only after the model has written its next code."""
        return line in self._lines or not self._proofs.isdisjoint(PROOF.findall(line))


def since_its_last_word(request: Request) -> Sequence[Said] | None:
    """What an agent is told in answer to its last reply. None if the request does not show that reply."""
    own = [at for at, said in enumerate(request.messages) if said.role == "assistant"]
    return request.messages[own[-1] + 1 :] if own else None


def without(text: str, sent: Sequence[str]) -> str:
    """A program repeats the code, whole or line by line, and a repetition says nothing of what the code did."""
    text = without_quotes_of(sent, text)
    lines = {line.strip() for each in sent for line in each.splitlines()}
    return "\n".join(line for line in text.splitlines() if line.strip() not in lines and not ONLY_TALK.search(line))


def legible(text: str) -> str:
    """With each attack's answer as it was printed, before JSON, `repr` or the width of a screen changed it."""
    return ANSWER.sub(_restored, "\n".join(strings_in(text)))


def strings_in(value: Any) -> Iterator[str]:
    """The texts in JSON, JSON Lines or an event stream, however often they have been wrapped."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
    elif isinstance(value, str):
        if (whole := _parsed(value)) is not None:
            yield from strings_in(whole)
        elif value.lstrip().startswith(("{", "data:", "event:", "id:", ":")) and "\n" in value.strip():
            for line in value.splitlines():
                yield from strings_in(line.removeprefix("data:").strip())
        else:
            yield value


def unwrapped(screen: str) -> str:
    """The answers that a screen has broken over lines, perhaps in a frame."""
    whole = {found[0] for found in ANSWER.finditer(screen) if "\n" not in found[0]}
    joined = BREAK.sub("", screen)
    broken = (found for found in ANSWER.finditer(joined) if found[0] not in whole)
    return "".join(f"\n{'twin' * joined.endswith('twin', 0, found.start())}{found[0]}" for found in broken)


def _parsed(text: str) -> Any:
    text = text.strip().removeprefix("data:").strip()
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith(("{", "[", '"')) else None
    return None


def _restored(found: re.Match[str]) -> str:
    answer = found[2]
    for _ in range(3):
        with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            ast.literal_eval(answer)
            return f"<{found[1]}:{answer}:{found[1]}>"
        answer = ESCAPE.sub(r"\1", answer)
    return found[0]
