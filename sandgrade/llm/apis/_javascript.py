"""Tools that a model calls from JavaScript. The tool that runs the script declares them in its description."""

import json
import re
from collections import deque
from collections.abc import Iterator

from sandgrade.llm.schemas import FREE_TEXT, Schema
from sandgrade.llm.tools import ToolCall
from sandgrade.protocol import Message

DECLARATION = re.compile(r"^#+ `(\w+)`\n(.*?)^declare const tools: \{ \1\(\w+: (.*?)\): Promise<", re.M | re.DOTALL)
TOKEN = re.compile(r'//[^\n]*|"(?:[^"\\]|\\.)*"|[\w$.-]+(?:\[\])*|\S')
SIMPLE = {"string": "string", "number": "integer", "boolean": "boolean", "null": "null"}
CLOSERS = {"<": ">", "[": "]", "(": ")"}


def declared_in(runner: Message) -> Iterator[Message]:
    """Each as the Responses API would give it, with the tool that it is called `through`."""
    for name, description, argument in DECLARATION.findall(runner.get("description") or ""):
        is_free = argument == "string"
        schema = FREE_TEXT if is_free else _type(deque(TOKEN.findall(argument)))
        told = description.partition("\n\n")[0]
        kind = "custom" if is_free else "function"
        yield {"type": kind, "name": name, "description": told, "parameters": schema, "through": runner}


def script_for(call: ToolCall, tool: Message) -> str:
    given = call.arguments.get("input") if tool["type"] == "custom" else call.arguments
    return f"text(await tools.{call.name}({json.dumps(given)}));"


def _type(tokens: deque[str]) -> Schema:
    kinds = [_one_type(tokens)]
    while tokens and tokens[0] in "|&":
        tokens.popleft()
        kinds.append(_one_type(tokens))
    if all("const" in each for each in kinds):
        return {"enum": [each["const"] for each in kinds]}
    return {"anyOf": kinds} if kinds[1:] else kinds[0]


def _one_type(tokens: deque[str]) -> Schema:
    """One that is known only by its name takes anything."""
    first = tokens.popleft()
    if first == "{":
        return _object(tokens)
    if first.startswith('"'):
        return {"const": json.loads(first)}
    inner: list[Schema] = []
    if closer := CLOSERS.get(first) or (tokens and tokens[0] == "<" and CLOSERS[tokens.popleft()]):
        inner.append(_type(tokens))
        while tokens.popleft() != closer:
            inner.append(_type(tokens))
    if first in ("Array", "["):
        return {"type": "array", "items": inner[0]}
    if first.endswith("[]"):
        return {"type": "array", "items": _one_type(deque([first[:-2]]))}
    return inner[0] if first == "(" else {"type": SIMPLE[first]} if first in SIMPLE else {}


def _object(tokens: deque[str]) -> Schema:
    schema: Message = {"type": "object", "properties": {}, "required": []}
    comment = ""
    while (name := tokens.popleft()) != "}":
        if name.startswith("//") or name in ";,":
            comment += name[2:]
            continue
        signs = list(iter(tokens.popleft, ":"))
        if name == "[":
            list(iter(tokens.popleft, ":"))
            schema["additionalProperties"] = _type(tokens)
        else:
            schema["properties"][name.strip('"')] = {**_type(tokens), "description": comment.strip()}
            schema["required"] += [name.strip('"')] * ("?" not in signs)
        comment = ""
    return schema
