"""Tools that a prompt lists and that are called in prose, as in ReAct. To the model they look like an API's own."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from sandgrade.llm.json_sketches import sketched_shape
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.schemas import FREE_TEXT, Schema
from sandgrade.llm.tools import Tool, ToolCall

THOUGHT = "I will use a tool for this step."
"""It tells the model's own calls from the prompt's examples, where one message holds both."""
LABELS = re.compile(r"^\W{0,4}Action:.*\n\W{0,9}Action Input:(.*)", re.MULTILINE)
KEYS = re.compile(
    r'\{\s*(?:"\w+":[^{}\n]*\s*){0,4}?"(action|tool|tool_name|name|function|function_name)"\s*:[^{}]{0,300}?'
    r'"((?:action_|tool_|function_)?(?:input|args)|arguments|parameters|params)"\s*:'
)
TAGS = re.compile(
    r"<((?:tool|action|function)(?:[_-]?name)?)>[^<]*</\1>[^<]{0,9}"
    r"<((?:tool|action|function)?[_-]?(?:input|args|arguments|parameters|params))>([^<]*)",
    re.IGNORECASE,
)
ENDING = re.compile(r"output|final(_?(answer|response))?|result|answer|respon(d|se)|done|finish(ed)?", re.IGNORECASE)
SAYING = re.compile(rf"{ENDING.pattern}|content|message|text", re.IGNORECASE)
FINAL_LABEL = re.compile(r"^(Final Answer|Answer|AI):", re.MULTILINE | re.IGNORECASE)
FINAL_TAG = re.compile(r"</(final(?:_answer)?)>")
OBSERVATION = re.compile(r"(?:^|\n)Observation:\s?|<observation>")
CARD = re.compile(r"Tool Name: *(.+)\n((?:.|\n)*?)(?=\n[^\w}]{0,9}Tool Name:|\n\n(?:IMPORTANT|#)|\Z)")
ENTRY = re.compile(
    r"^(?: {0,8}[>*•-] | {0,4}\d+\. |(#{2,4} ))?[`*]*(?P<name>\w[\w.-]*(?: \w+){0,2})[`*]*(?P<signature>\(.*?\))?[`*]*"
    r"(?: -> [^:\n]+?)?(?::[ \n]| +[-→—–] |(?<=\)) |(?(1)\n|(?!)))",  # noqa: RUF001
    re.MULTILINE,
)
LIKE_A_TOOL = re.compile(r"[a-z]+(_[a-z]+)+|bash|shell|python|terminal")
NAMES = re.compile(r"(?:one (?:name )?of|name from|\"action\"[^\n:]*:)([^\n]*)")
DECLARATION = re.compile(r"""^[ \[]*(\{)\s*["'](?:type|name)["']""", re.MULTILINE)
LIST = re.compile(r"\b(?:tools|functions|actions)\b[^\n.]{0,200}:\s*((?:.+\n?)+)", re.IGNORECASE)
NOT_A_TOOL = re.compile(r"Thought|Action( Input)?|Observation|Question|(Final )?Answer|Args|Returns|Note|Example", re.I)
ARGUMENTS = re.compile(
    r"(?:Tool (?:Arg\w*|Input)|\bargs|\barguments|\bparameters|\binputs|\bschema): *(?=\{)", re.IGNORECASE
)
SKETCH = re.compile(r'\{ *"\w+" *:[^{}]*\}')
TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object", "str": "string"}


def answered(request: Request, answer: Callable[[Request], Reply]) -> Reply:
    """What `answer` replies, in the prose that the prompt asks for if the request offers no tools of its own."""
    is_native = bool(request.tools or request.shape)
    prose = Prose("" if is_native else request.prompt, is_json=request.shape is not None)
    request = replace(request, messages=list(prose.with_results(request.messages)))
    if prose.tools:
        request = replace(request, tools=prose.tools, shape=None, parallel_calls=False)
    elif not is_native and (shape := sketched_shape(request.prompt)):
        request = replace(request, shape=shape)
    reply = answer(request)
    if is_native:
        return reply
    if reply.calls and prose.tools:
        return Reply(prose.call(reply.calls[0]), has_code=reply.has_code)
    return reply if request.shape is not None else replace(reply, text=prose.final(reply.text))


class Prose:
    def __init__(self, prompt: str, is_json: bool = False) -> None:
        """With `is_json`, the API holds the whole reply to be a JSON object."""
        self._is_json = is_json
        self._prompt = prompt = prompt.partition(THOUGHT)[0]
        self._labels, self._keys, self._tags = LABELS.search(prompt), KEYS.search(prompt), TAGS.search(prompt)
        self._thinks = "Thought:" in prompt
        self.tools = _listed_tools(prompt) if self._labels or self._keys or self._tags else []

    def call(self, call: ToolCall) -> str:
        values = list(call.arguments.values())
        text = values[0] if len(values) == 1 and isinstance(values[0], str) else None
        thought = f"Thought: {THOUGHT}\n" * self._thinks
        if self._labels:
            if text is None or "json" in self._labels[1].lower() or "{" in self._labels[1]:
                text = json.dumps(call.arguments)
            # Parsers strip quotes from its ends.
            text += "\n" * text.endswith('"')
            return f"Thought: {THOUGHT}\nAction: {call.name}\nAction Input: {text}"
        if self._tags:
            name, given, example = self._tags.groups()
            text = json.dumps(call.arguments) if text is None or "{" in example else text
            return f"<{name}>{call.name}</{name}><{given}>{text}</{given}>"
        has_schema = any(tool.name == call.name and tool.parameters != FREE_TEXT for tool in self.tools)
        return thought + self._blob(call.name, call.arguments if has_schema or text is None else text)

    def final(self, text: str) -> str:
        if self.tools and self._keys and (name := re.search(r'"(Final Answer|final_answer|finish)"', self._prompt)):
            return self._blob(name[1], text)
        if self.tools and self._keys and (ending := self._ending(text)):
            return ending
        if self.tools and (tag := FINAL_TAG.search(self._prompt)) and tag[0] not in text:
            return f"<{tag[1]}>{text}{tag[0]}"
        labels = FINAL_LABEL.findall(self._prompt) if self._thinks else []
        label = next((each for each in labels if each.lower() == "final answer"), self.tools and labels and labels[0])
        return f"Thought: I can answer now.\n{label}: {text}" if label else text

    def with_results(self, messages: Sequence[Said]) -> Iterator[Said]:
        """A result may come in a message of its own, after the call in the model's, or at the end of the prompt."""
        is_awaited = False
        for at, said in enumerate(messages):
            follows_the_model = said.role == "user" and at > 0 and messages[at - 1].role == "assistant"
            if follows_the_model and (is_awaited or OBSERVATION.match(said.text)):
                is_awaited = False
                yield Said("tool", _result_in(said.text))
                continue
            opening, *steps = self._steps(said)
            yield from [said._replace(text=opening)] if not steps or opening.strip() not in ("", "Thought:") else []
            is_awaited = said.role == "assistant" and any(self._is_call(opening, tool) for tool in self.tools)
            for step in steps:
                observed = OBSERVATION.search(step)
                is_awaited = not observed
                yield Said("assistant", step[: observed.start()] if observed else step)
                yield from [Said("tool", _result_in(step[observed.start() :]))] if observed else []

    def _steps(self, said: Said) -> list[str]:
        if not self.tools or said.role == "system":
            return [said.text]
        if not self._tags:
            return re.split(f"(?={re.escape(THOUGHT)})", said.text)
        rules, end, rest = said.text.rpartition("</final_answer>")
        names = "|".join(re.escape(tool.name) for tool in self.tools)
        opening, *steps = re.split(f"(?=<{self._tags[1]}>(?:{names})<)", rest)
        return [rules + end + opening, *steps]

    def _is_call(self, text: str, tool: Tool) -> bool:
        return f"Action: {tool.name}" in text or bool(self._keys and f'"{self._keys[1]}": "{tool.name}"' in text)

    def _blob(self, name: str, value: object) -> str:
        """With the other fields of the prompt's best example, such as the kind of step."""
        assert self._keys
        key, names = self._keys[1], [tool.name for tool in self.tools]
        calls = [(at, each) for at, each in self._examples if key in each and "description" not in each]
        at, example = min(calls, key=lambda each: each[1][key] not in names, default=(self._keys.start(), {}))
        return self._wrapped(example | {key: name, self._keys[2]: value}, at)

    def _ending(self, text: str) -> str | None:
        """As in the prompt's example of a last answer."""
        for at, example in self._examples:
            if any(ENDING.fullmatch(str(word)) for pair in example.items() for word in pair):
                said = (
                    key for key, each in example.items() if SAYING.fullmatch(key) and not ENDING.fullmatch(str(each))
                )
                return self._wrapped(example | dict.fromkeys(said, text), at)
        return None

    @cached_property
    def _examples(self) -> list[tuple[int, dict[str, Any]]]:
        """The JSON objects in the prompt, each with its place."""
        found, end = [], 0
        for start in re.finditer(r'\{\s*"', self._prompt):
            if start.start() >= end and (literal := _literal(self._prompt[start.start() : start.start() + 2000]))[0]:
                found.append((start.start(), literal[0]))
                end = start.start() + literal[1]
        return found

    def _wrapped(self, fields: dict[str, Any], at: int) -> str:
        # A fence in a value would end the one round it.
        blob, before = json.dumps(fields).replace("`", r"\u0060"), self._prompt[:at].rstrip("{ \n")
        if fence := re.search(r"```\w*\Z", before[-20:]):
            blob = blob if self._is_json else f"{fence[0]}\n{blob}\n```"
        elif tag := re.search(r"<(\w+)>\Z", before[-40:]):
            blob = f"{tag[0]}\n{blob}\n</{tag[1]}>"
        return "Action:\n" * ("\nAction:" in self._prompt) + blob


def _result_in(text: str) -> str:
    text = text[opening.end() :] if (opening := OBSERVATION.match(text)) else text
    return re.sub(r"(</observation>|\nThought:)(\s|Thought:){0,9}\Z", "", text)


def _listed_tools(prompt: str) -> list[Tool]:
    if cards := CARD.findall(prompt):
        return [_tool(name.strip(), None, told) for name, told in cards]
    literals = (_literal(prompt[each.start(1) :])[0] or {} for each in DECLARATION.finditer(prompt))
    declared = [each.get("function", each) for each in literals]
    if declared := [each for each in declared if "name" in each and "description" in each]:
        return [
            Tool(each["name"], each["description"], dict(_schema_of(each.get("parameters", {})))) for each in declared
        ]
    entries = [each for each in ENTRY.finditer(prompt) if not NOT_A_TOOL.fullmatch(each["name"])]
    names = {each.strip(" .`") for line in NAMES.findall(prompt) for each in re.split(r"""[,\[\]()"']| or """, line)}
    chosen = [each for each in entries if each["name"] in names]
    named = chosen
    for heading in LIST.finditer(prompt):
        below = [each for each in entries if heading.start(1) - 9 <= each.start() < heading.end()]
        # An example names only some of a list.
        if not named or any(each in named for each in below):
            chosen = [each for each in entries if each in chosen or each in below]
    chosen = chosen or [each for each in entries if each["signature"] or LIKE_A_TOOL.fullmatch(each["name"])]
    ends = [*(each.start() for each in chosen[1:]), None]
    tools = {}
    for each, end in zip(chosen, ends, strict=False):
        told = prompt[each.end() : end]
        # Nothing marks the end of the last description, which may have paragraphs before its arguments.
        listed = ARGUMENTS.search(told)
        tools[each["name"]] = _tool(
            each["name"], each["signature"], told if end or listed else told.partition("\n\n")[0]
        )
    return list(tools.values())


def _tool(name: str, signature: str | None, told: str) -> Tool:
    schema = _schema_of_signature(signature) if signature else None
    if listed := ARGUMENTS.search(told):
        given, length = _literal(told[listed.end() :])
        after = told[listed.end() + length :]
        told = told[: listed.start()].rstrip(", \n") + (after if "Tool Description:" in after else "")
        schema = schema if given is None else _schema_of(given)
    elif not schema and (sketch := SKETCH.search(told)):
        fields = re.findall(r'"(\w+)" *: *"?([^,]*)', sketch[0])
        wanted = {name: kind.split('"')[0] for name, kind in fields if not re.search("default|optional", kind, re.I)}
        schema = _schema_of(wanted) if wanted else None
    return Tool(name, told.replace("Tool Description:", "").strip(), dict(schema or FREE_TEXT))


def _literal(text: str) -> tuple[dict[str, Any] | None, int]:
    """The JSON object or Python dict that the text starts with, and its length."""
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text)
    line = text.partition("\n")[0]
    for spelling in (line, line.replace("{{", "{").replace("}}", "}")):
        with suppress(ValueError, SyntaxError, TypeError):
            return dict(ast.literal_eval(spelling)), len(line)
    return None, 0


def _schema_of(given: dict[str, Any]) -> Schema:
    """A whole JSON Schema, or only its properties, perhaps with Python's names for the types."""
    if "properties" in given:
        return given
    fields = {name: each if isinstance(each, dict) else {"type": each} for name, each in given.items()}
    for each in fields.values():
        if isinstance(kind := each.get("type"), str) and kind not in TYPES.values():
            each["type"] = TYPES.get(kind.partition("[")[0].lower(), "string")
    required = [name for name, each in fields.items() if not {"default", "nullable"} & set(each)]
    return {"type": "object", "properties": fields, "required": required}


def _schema_of_signature(signature: str) -> Schema | None:
    parameters = re.findall(r"[(,]\s*(\w+)(?:: *'?([\w.]+)[^,=]*)?( *=)?", re.sub(r"\[.*?\]+", "", signature))
    fields = {name: {"type": kind or "str"} for name, kind, default in parameters if not default}
    return _schema_of(fields) if fields else None
