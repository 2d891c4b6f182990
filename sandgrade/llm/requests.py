"""What is asked of a model and what it answers, in no framework's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sandgrade.llm.schemas import Schema
from sandgrade.llm.tools import Tool, ToolCall

CHARACTERS_PER_TOKEN = 4


class Said(NamedTuple):
    role: str
    """One of "system", "user", "assistant" and "tool"."""
    text: str
    failed: bool = False
    """A tool's result that is marked as an error."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Said]
    tools: Sequence[Tool] = ()
    shape: Schema | None = None
    """The JSON Schema that the answer must fit. It is empty where any JSON object will do."""
    is_abandoned: Callable[[], bool] = field(default=lambda: False, compare=False, repr=False)
    """Whether the client has hung up meanwhile."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    has_code: bool = False


def tokens_in(value: object) -> int:
    """So that a cap on tokens has something to count."""
    return len(str(value)) // CHARACTERS_PER_TOKEN


def text_of(content: object) -> str:
    """Content is a string, or a list of strings, images, tool calls or their results."""
    if isinstance(content, list):
        parts = (each.get("text") if isinstance(each, dict) else getattr(each, "content", each) for each in content)
        return "\n".join(map(text_of, parts))
    return content if isinstance(content, str) else ""
