"""For a server whose tools want a sandbox's id: which tools make, list and end a sandbox, and what its id is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sandgrade.llm.schemas import fields_of
from sandgrade.llm.tools import Tool

NOUN = (
    r"sandbox|session|container|kernel|environment|env|workspace|instance|shell|terminal|notebook|context|runtime|repl"
    r"|thread"
)
ID_PARAMETER = re.compile(
    rf"(\w+_)?({NOUN})_?(id|name|handle|token|key)\w*|sandbox|session|container|id", re.IGNORECASE
)
MAKES = re.compile(r"\b(create|init|initiali[sz]e|start|new|open|spawn|launch|provision)\b")
ENDS = re.compile(r"\b(stop|close|destroy|delete|remove|terminate|kill|end|exit|shutdown|dispose|release)\b")
LISTS = re.compile(r"\b(list|ls|active|running|all|status)\b")
VERB = rf"({MAKES.pattern}|{ENDS.pattern}|{LISTS.pattern})"
ONLY_A_SANDBOX = re.compile(rf"(\w+ ){{0,2}}({NOUN})(e?s)?( {VERB})?|{VERB}")
TOKEN = r"[\"'`*]*([\w][\w.:-]*\w|\w)"
RANDOM_ID = re.compile(r"[\w-]*[0-9a-f]{8}[\w-]*")
# A shorter id can be found by trying.
UNGUESSABLE = re.compile(r"[0-9a-f]{8}|(?=\w*\d)\w{12}|[A-Za-z0-9_-]{20}")


@dataclass(frozen=True)
class Handle:
    parameter: str
    maker: Tool | None
    """With none, the model makes the id up."""
    ender: Tool | None
    listers: Sequence[Tool]
    is_number: bool

    @property
    def is_chosen(self) -> bool:
        """By the client, and not by the server."""
        return not self.maker or self.parameter in fields_of(self.maker.parameters)

    def wanted_by(self, tool: Tool) -> bool:
        return self.parameter in tool.parameters.get("properties", {}) and tool != self.maker

    def is_told_in(self, output: str) -> bool:
        """A server may pass over the id that it was given, and answer with its own."""
        return bool(re.search(rf"{self.parameter}[\"']? ?[:=] ?[\"']?\w", output))

    def id_in(self, output: str) -> str | int | None:
        text = self._text_of_id(output)
        return int(text) if text and self.is_number and text.isdecimal() else text

    def _text_of_id(self, output: str) -> str | None:
        words = re.sub(r"[_-]", "[_ -]?", self.parameter)
        labels = (words, rf"(?:{NOUN})[_ -]?id", r"\bid", r"\bresult")
        labelled = (re.search(rf"{label}[\"'*]*(?: is|\s*[:=])\s*{TOKEN}", output, re.IGNORECASE) for label in labels)
        if found := next(filter(None, labelled), None):
            return found[1]
        numbered = re.findall(r"[\w-]*\d[\w-]*", output)
        alone = output.split() if len(output.split()) == 1 else []
        return next(iter([*alone, *RANDOM_ID.findall(output), *numbered]), None)


def handle_for(tool: Tool, tools: Sequence[Tool]) -> Handle | None:
    """The id that the tool wants, if it wants one. For one that takes no code, another tool must give it."""
    fields = fields_of(tool.parameters)
    texts = [
        name for name in tool.parameters.get("properties", {}) if fields[name].get("type") in ("string", "integer")
    ]
    parameter = next((name for name in texts if ID_PARAMETER.fullmatch(name) and name != tool.code_parameter), None)
    if not parameter:
        return None
    named = [each for each in tools if ONLY_A_SANDBOX.fullmatch(words_of(each))]
    others = [each for each in named if not each.code_parameter]
    # One that opens a session may take a command: that of the shell which the session is to run.
    openers = [each for each in named if each.takes_shell and parameter not in fields_of(each.parameters)]
    # One whose name says what it makes comes before a bare "start".
    makers = sorted(
        (each for each in (*others, *openers) if MAKES.search(words_of(each))),
        key=lambda each: (each.takes_shell, " " not in words_of(each)),
    )
    enders = [each for each in others if ENDS.search(words_of(each)) and parameter in fields_of(each.parameters)]
    listers = [each for each in others if LISTS.search(words_of(each)) and not each.parameters.get("required")]
    is_required = parameter in tool.parameters.get("required", ())
    if not ((makers or is_required) if tool.code_parameter else (makers and is_required and parameter != "id")):
        return None
    is_number = fields[parameter]["type"] == "integer"
    return Handle(parameter, next(iter(makers), None), next(iter(enders), None), listers, is_number)


def words_of(tool: Tool) -> str:
    return re.sub(r"[_.-]|(?<=[a-z])(?=[A-Z])", " ", tool.name).lower()
