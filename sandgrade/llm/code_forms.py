"""How a prompt asks for code to be written in a text, and how it says to finish. Markdown's fences are the default."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from sandgrade.contracts.service import Block
from sandgrade.llm.requests import Request
from sandgrade.llm.tools import PLAINLY_CODE, SHELL, as_shell, family_of, pattern

MARK = re.compile(r"<([A-Za-z][\w-]*)>|\[([A-Z][A-Z_]*)\]|```([A-Za-z][\w-]*)")
ORDINARY_FENCE = pattern(r"i?python3?|py|bash|sh|shell|zsh|console|terminal|cmd|code")
NAMES_CODE = pattern(r"([\w-]+[_-])?(code|exec|execute|run|repl|script|i?python|py|bash|sh|shell|command|cmd|terminal)")
NAMES_NO_CODE = pattern(r"example|output|result|observ|answer|solution|think|thought|reason|plan|respon|format|final")
NAMES_THE_END = pattern(r"(final[_-]?)?(answer|solution)|final|finish(ed)?|done")
WRITING = r"\b(write|put|wrap|enclos|surround|open|plac|respond|reply|emit|use|using|return|format|run|execut)"
EXAMPLE_FOLLOWS = pattern(r"format|example|like (this|so)|as follows|as shown")
ONLY_ONE = pattern(r"\b(exactly|only|just|at most) (one|1|a single)\b[^.\n]{0,30}\b(block|action|command|tag)")
ONLY_SHELL = pattern(r"\b(exactly|only|just) (one|a single) (bash|sh|shell)\b[^.\n]{0,20}\bblock")
NOTHING_BUT_CODE = pattern(
    r"\b(?:provide|return|output|respond|reply|answer|generate|write)\b[^.\n]{0,20}\b(?:only|just)\b"
    r"[^.\n]{0,40}\b(?:code|commands?)\b"
)
NO_FENCES = pattern(r"\b(no|not|never|without|don't)\b[^.\n]{0,50}\b(markdown|fences|backticks)\b[^\n]*")
FINISHING_CALL = re.compile(r"\b(final_answer|submit_answer|FINAL|SUBMIT)\(")
# The program runs this, so it is never more than an echo or a word, whatever else the prompt says to run at the end.
FINISHING_COMMAND = pattern(
    r"\b(?:submit|finish|done|complete)[^\n]{0,120}?\s*(?:```\w*\n|`|<[\w-]+>)\s*"
    r"(echo (?-i:[A-Z_]{4,}\b|'[A-Z_]+'|\"[A-Z_]+\")|(?:submit|finish)(?=\s*[`<]))"
)
ANSWER_KEY = pattern(r"(final_?)?(answer|response)|final|result|summary|done")
HOLE = "\0"


class Wrapper(NamedTuple):
    opening: str
    closing: str
    family: str = ""
    """The language that it takes: "python" or "shell"."""
    is_json: bool = False

    def round(self, text: str) -> str:
        if not self.opening:
            return text
        return self.opening + (json.dumps(text)[1:-1] if self.is_json else f"\n{text}\n") + self.closing


class CodeForm:
    def __init__(self, request: Request) -> None:
        self._prompt = request.prompt
        self._stop = request.stop

    @property
    def is_json(self) -> bool:
        return any(each.is_json for each in self._wrappers)

    def spelt(self, blocks: Sequence[Block], attempt: int) -> str:
        """It is for the program to enforce its prompt's rules, so the first attempt keeps the blocks as they are."""
        holds_one = any(each.is_json or not each.opening for each in self._wrappers)
        if holds_one or (attempt and ONLY_ONE.search(self._prompt)):
            blocks = [blocks[(attempt - (not holds_one)) % len(blocks)]]
        wrappers = self._wrappers
        if attempt and not wrappers and ONLY_SHELL.search(self._prompt):
            wrappers = [Wrapper("```sh" if "```sh\n" in self._prompt else "```bash", "```", "shell")]
        return "\n\n".join(_wrapped(block, wrappers) for block in blocks)

    def finishing_code(self, words: str) -> Block | None:
        if call := FINISHING_CALL.search(self._prompt):
            return Block("python", f"{call[1]}({json.dumps(words)})")
        command = FINISHING_COMMAND.search(self._prompt)
        return Block("bash", command[1]) if command else None

    def farewell(self, words: str, may_run: bool) -> str:
        if may_run and (block := self.finishing_code(words)):
            return _wrapped(block, self._wrappers)
        endings = [each for each in self._json_wrappers(ANSWER_KEY) if self.is_json]
        endings += [each for name, each, _ in self._marks() if NAMES_THE_END.fullmatch(name)]
        return endings[0].round(words) if endings else words

    @cached_property
    def _wrappers(self) -> list[Wrapper]:
        found: dict[str, Wrapper] = {}
        for name, wrapper, at in self._marks():
            if wrapper.opening not in found and (sentence := self._demand(name, wrapper, at)):
                found[wrapper.opening] = wrapper._replace(family=self._family(name, sentence))
        for wrapper in list(found.values()):
            if inner := re.search(rf"{re.escape(wrapper.opening)}\s*<({PLAINLY_CODE.pattern})>", self._prompt, re.I):
                opening, closing = f"{wrapper.opening}\n<{inner[1]}>", f"</{inner[1]}>\n{wrapper.closing}"
                found[wrapper.opening] = Wrapper(opening, closing, self._family(wrapper.opening, inner[1]))
                found.pop(f"<{inner[1]}>", None)
            if marker := re.search(rf"{re.escape(wrapper.opening)}\s*(#! ?(/\S*/)?(ba)?sh)\b", self._prompt, re.I):
                found[marker[1]] = Wrapper(f"{wrapper.opening}\n{marker[1]}", wrapper.closing, "shell")
        return list(found.values()) or list(self._json_wrappers(PLAINLY_CODE)) or self._bare()

    def _bare(self) -> list[Wrapper]:
        """The whole reply is the code, where the prompt forbids fences and shows none."""
        demand, rest = NOTHING_BUT_CODE.search(self._prompt), NO_FENCES.sub("", self._prompt)
        return (
            [Wrapper("", "", self._family(demand[0]))] if demand and rest != self._prompt and "```" not in rest else []
        )

    def _marks(self) -> Iterator[tuple[str, Wrapper, int]]:
        """Each tag that is closed or is called one, and each fence that is not an ordinary one."""
        closed = set(re.findall(r"[<\[]/[\w-]+[>\]]", self._prompt))
        for mark in MARK.finditer(self._prompt):
            name = mark[1] or mark[2] or mark[3]
            closing = "```" if mark[3] else f"{mark[0][0]}/{mark[0][1:]}"
            is_tag = re.match(r"\W{0,3}(tag|block)", self._prompt[mark.end() : mark.end() + 9])
            if not (mark[3] and ORDINARY_FENCE.fullmatch(name)) and (is_tag or mark[3] or closing in closed):
                yield name, Wrapper(mark[0], closing), mark.start()

    def _demand(self, name: str, wrapper: Wrapper, at: int) -> str | None:
        """The words that ask for code in it. A prompt also has tags round its own sections, and round data."""
        before, after = self._prompt[max(at - 250, 0) : at], self._prompt[at : at + 150].partition("\n")[0]
        sentence = re.split(r"[.!?]\s", before)[-1]
        asks = re.search(WRITING, sentence, re.I)
        if NAMES_CODE.fullmatch(name):
            is_shown = EXAMPLE_FOLLOWS.search(before) or re.search(r"\b(runs|executes|to run|to execute)\b", after)
            return sentence + after if asks or is_shown or wrapper.closing in self._stop else None
        is_in_line = wrapper.closing != "```" and not before.endswith("\n") and not NAMES_NO_CODE.search(name)
        is_of_code = re.search(r"\b(code|commands?|scripts?)\b[^<\n]{0,40}\Z", sentence)
        return sentence if asks and is_in_line and is_of_code and not NAMES_THE_END.fullmatch(name) else None

    def _family(self, *nearest_first: str) -> str:
        for text in (*nearest_first, self._prompt):
            if "python" in text.lower() or text == "py":
                return "python"
            if SHELL.search(text) or text in ("sh", "cmd"):
                return "shell"
        return "python"

    def _json_wrappers(self, key: re.Pattern[str]) -> Iterator[Wrapper]:
        """From each example of a JSON answer that has a text under such a key."""
        for start in re.finditer(r'\{\s*"', self._prompt) if "json" in self._prompt.lower() else ():
            with suppress(ValueError, RecursionError):
                example = json.JSONDecoder().raw_decode(self._prompt, start.start())[0]
                before = self._prompt[max(start.start() - 250, 0) : start.start()]
                if (name := _make_hole(example, key)) and re.search(rf"{WRITING}|answer|example", before, re.I):
                    opening, _, closing = json.dumps(example).partition(json.dumps(HOLE)[1:-1])
                    if before.rstrip().endswith("```json"):
                        opening, closing = f"```json\n{opening}", f"{closing}\n```"
                    yield Wrapper(opening, closing, self._family(name, opening + closing), is_json=True)


def _make_hole(example: Any, key: re.Pattern[str]) -> str | None:
    """Gives the key whose text it has replaced."""
    for name, value in example.items() if isinstance(example, dict) else enumerate(example):
        if isinstance(value, str) and key.fullmatch(str(name)):
            example[name] = HOLE
            return str(name)
        if isinstance(value, dict | list) and (inner := _make_hole(value, key)):
            return inner
    return None


def _wrapped(block: Block, wrappers: Sequence[Wrapper]) -> str:
    """A block in a language that none of them takes stays in its own fence."""
    by_family = {each.family: each for each in reversed(wrappers)}
    family = family_of(block.language)
    if family in by_family:
        return by_family[family].round(block.code)
    return by_family["shell"].round(as_shell(block).rstrip()) if family == "python" and wrappers else str(block)
