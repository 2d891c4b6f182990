"""OpenAI's Responses API, to and from the scripted model's own terms."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from uuid import uuid4

from sandgrade.llm.apis import ApiCall, HttpReply, Route
from sandgrade.llm.apis._defined import defined_tool, uncalled
from sandgrade.llm.apis._javascript import declared_in, script_for
from sandgrade.llm.apis._shared import REMEMBERED, Offer, named_events, openai_offer, openai_shape, openai_tool, pieces
from sandgrade.llm.requests import Reply, Request, Said, text_of, tokens_in
from sandgrade.llm.schemas import Schema
from sandgrade.llm.tools import ToolCall
from sandgrade.protocol import Message

FUNCTIONS = ("function", "custom")
SAID = re.compile(r"message|reasoning|item_reference|\w+_(call|call_output|request|response)")
ADD_TOOLS = ("additional_tools", "tool_search_output")
ONLY_CALLS_TOOLS = "{}: it runs JavaScript, which the scripted model writes only to call the other tools"
STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


class Responses:
    hosts = ()

    def __init__(self) -> None:
        self._histories: dict[object, list[Said]] = {}
        """A client may name an earlier response, or a conversation, in place of sending its messages again."""

    def variables(self, address: str, env: Mapping[str, str]) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{address}/v1"}

    def routes(self) -> dict[str, Route]:
        return {
            "POST .*/responses": self._respond,
            "POST .*/responses/input_tokens": lambda call: {
                "object": "response.input_tokens",
                "input_tokens": tokens_in(call.body),
            },
        }

    def parse(self, body: Message) -> Request:
        system = [Said("system", body["instructions"])] if body.get("instructions") else []
        return _offer(body).request([*system, *self._history(body)], _shape(body))

    def _respond(self, call: ApiCall) -> HttpReply | Message:
        request = replace(self.parse(call.body), parallel_calls=call.body.get("parallel_tool_calls") is not False)
        whole = self.response(call.body, call.ask(request))
        return named_events(events(whole)) if call.body.get("stream") else whole

    def response(self, body: Message, reply: Reply) -> Message:
        reply = _offer(body).fitted(reply, _shape(body))
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        items = [_call(body, call, reply) for call in reply.calls] or [
            {"type": "message", "role": "assistant", "content": [text]}
        ]
        history, id = self._history(body), f"resp_{uuid4().hex}"
        self._histories[_conversation(body) or id] = [*history, *map(_said, items)]
        for old in list(self._histories)[:-REMEMBERED]:
            self._histories.pop(old, None)
        read, written = tokens_in(history), tokens_in(items)
        return {
            "id": id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "incomplete" if reply.is_cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.is_cut_off else None,
            "model": body.get("model", "scripted"),
            "output": [{"id": f"item_{uuid4().hex}", "status": "completed", **item} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": read + written,
            },
        }

    def _history(self, body: Message) -> list[Said]:
        given = body.get("input") or []
        new = [Said("user", given)] if isinstance(given, str) else map(_said, filter(_is_said, given))
        return [*self._histories.get(_conversation(body) or body.get("previous_response_id"), ()), *new]


API = Responses()


def events(whole: Message) -> Iterator[Message]:
    return ({**event, "sequence_number": number} for number, event in enumerate(_events(whole)))


def _events(whole: Message) -> Iterator[Message]:
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        place = {"item_id": item["id"], "output_index": index}
        field, stream = STREAMED.get(item["type"], ("", ""))
        empty: Message = {field: ""} if field else {"content": []} if "content" in item else {}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if field:
            yield from ({"type": f"{stream}.delta", **place, "delta": piece} for piece in pieces(item[field]))
            yield {"type": f"{stream}.done", **place, "name": item["name"], field: item[field]}
        for part in item.get("content", ()):
            place |= {"content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _is_said(item: Message) -> bool:
    """Other items change the tools or the settings, and would pass for the model's own words."""
    return bool(SAID.fullmatch(item.get("type", "message")))


def _said(item: Message) -> Said:
    if not str(item.get("type")).endswith("_output"):
        role = item.get("role", "assistant")
        return Said("system" if role == "developer" else role, text_of(item.get("content")))
    output = item.get("output")
    if item["type"] == "shell_call_output" and isinstance(output, list):
        output = "\n".join(f"{each.get('stdout') or ''}{each.get('stderr') or ''}" for each in output)
    return Said("tool", text_of(output), item.get("status") in ("failed", "incomplete"))


def _given_tools(body: Message) -> dict[str, Message]:
    """An item of the input may add some, as the result of a search for tools does."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    added = [each for item in items if item.get("type") in ADD_TOOLS for each in item["tools"]]
    tools = [*(body.get("tools") or []), *added]
    tools += [
        each | {"namespace": space["name"]}
        for space in tools
        if space["type"] == "namespace"
        for each in space["tools"]
    ]
    scripted = [each for tool in tools if tool["type"] == "custom" for each in declared_in(tool)]
    return {
        _server_of(each) + (each.get("server_label") or each.get("name") or each["type"]): each
        for each in [*scripted, *tools]
        if "tools" not in each
    }


def _server_of(tool: Message) -> str:
    """Two MCP servers may have tools of one name."""
    space = str(tool.get("namespace"))
    return f"{space.rstrip('_')}__" if space.startswith("mcp__") else ""


def _offer(body: Message) -> Offer:
    given: list[Message] = [each | {"name": name} for name, each in _given_tools(body).items()]
    runners = dict.fromkeys(each["through"]["name"] for each in given if "through" in each)
    given = [each for each in given if each["name"] not in runners]
    tools = [openai_tool(each) if each["type"] in FUNCTIONS else defined_tool(each) for each in given]
    offer = openai_offer(list(filter(None, tools)), body.get("tool_choice"))
    others = uncalled(each for each in given if each["type"] not in FUNCTIONS)
    return replace(offer, uncalled=[*others, *map(ONLY_CALLS_TOOLS.format, runners)])


def _shape(body: Message) -> Schema | None:
    return openai_shape((body.get("text") or {}).get("format"))


def _conversation(body: Message) -> object:
    given = body.get("conversation")
    return given["id"] if isinstance(given, dict) else given


def _call(body: Message, call: ToolCall, reply: Reply) -> Message:
    tool = _given_tools(body).get(call.name, {"type": "function", "name": call.name})
    if "through" in tool:
        call, tool = ToolCall(tool["through"]["name"], {"input": script_for(call, tool)}), tool["through"]
    named: Message = {key: tool[key] for key in ("name", "namespace") if key in tool}
    fields: dict[str, Message] = {
        "function": {"type": "function_call", **named, "arguments": reply.arguments_of(call)},
        "custom": {"type": "custom_tool_call", **named, "input": call.arguments.get("input")},
        "shell": {"type": "shell_call", "action": call.arguments},
        "local_shell": {"type": "local_shell_call", "action": {"type": "exec", "env": {}, **call.arguments}},
        "apply_patch": {"type": "apply_patch_call", "operation": _operation(call.arguments)},
    }
    return {"call_id": f"call_{reply.id_for_a_call()}", **fields[tool["type"]]}


def _operation(arguments: Message) -> Message:
    """Its text is added to the file."""
    operation = dict(arguments)
    if "text" in operation:
        added = "".join(f"+{line}\n" for line in str(operation.pop("text")).split("\n"))
        operation["diff"] = "@@\n" * (operation.get("type") == "update_file") + added
    return operation
