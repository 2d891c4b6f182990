"""What is asked of a model and what it answers, in no framework's terms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Schema = Mapping[str, Any]

CODE_PARAMETER = re.compile(r"(python_|source_)?(code|script|source|program|snippet)(_\w+)?|python", re.IGNORECASE)
SHELL_PARAMETER = re.compile(r"(shell_|bash_)?(command|cmd)", re.IGNORECASE)
RUNS_CODE = re.compile(r"python|shell|bash|exec|interpret|sandbox|\brepl\b|\brun|\beval", re.IGNORECASE)


class Block(NamedTuple):
    language: str
    code: str

    def __str__(self) -> str:
        return f"```{self.language}\n{self.code}\n```"


class Said(NamedTuple):
    role: str
    """One of "system", "user", "assistant" and "tool"."""
    text: str


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Schema = field(default_factory=dict)

    @property
    def code_parameter(self) -> str | None:
        """The parameter that takes code, if this is a tool that runs code."""
        if not RUNS_CODE.search(f"{self.name} {self.description}".replace("_", " ")):
            return None
        names = self.parameters.get("properties", {})
        return next((name for name in names if CODE_PARAMETER.fullmatch(name) or SHELL_PARAMETER.fullmatch(name)), None)

    def call(self, block: Block) -> ToolCall:
        parameter, code = str(self.code_parameter), block.code
        if SHELL_PARAMETER.fullmatch(parameter) and block.language == "python":
            code = f"python3 - <<'SG_TOOL'\n{code}\nSG_TOOL\n"
        return ToolCall(self.name, example_of(self.parameters, {parameter: code, "language": block.language}))


@dataclass(frozen=True)
class Request:
    messages: Sequence[Said]
    tools: Sequence[Tool] = ()
    shape: Schema | None = None
    """The JSON Schema that the answer must fit. It is empty where any JSON object will do."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    has_code: bool = False


def example_of(schema: Schema, known: Mapping[str, Any], root: Schema | None = None) -> Any:
    """A value that fits a JSON Schema. A property whose name is in `known` takes that value."""
    root = root or schema
    if "$ref" in schema:
        return example_of(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}), known, root)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example_of(choices[0], known, root)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    plain = {"string": "sandgrade", "boolean": True, "integer": 1, "number": 1, "array": [], "null": None}
    if str(schema.get("type")) in plain:
        return plain[schema["type"]]
    return {
        name: known[name] if name in known else example_of(each, known, root)
        for name, each in schema.get("properties", {}).items()
        if name in known or name in schema.get("required", ())
    }
