"""Anthropic's Messages API, to and from the scripted model's own terms."""

import json
from collections.abc import Iterator
from uuid import uuid4

from sandgrade.llm.apis import HttpReply
from sandgrade.llm.apis._shared import Offer, named_events, pieces
from sandgrade.llm.requests import Reply, Request, Said, text_of, tokens_in
from sandgrade.llm.schemas import Schema
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message

# The application runs this tool, but the API defines it.
BASH = {
    "description": "Runs a shell command.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


class Messages:
    path = "/messages"

    def variables(self, address: str) -> dict[str, str]:
        return dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), address)

    def parse(self, body: Message) -> Request:
        system = [Said("system", text_of(body["system"]))] if body.get("system") else []
        messages = [said for message in body["messages"] for said in _said(message)]
        return _offer(body).request([*system, *messages], _shape(body))

    def render(self, body: Message, reply: Reply) -> HttpReply:
        reply = _offer(body).fitted(reply, _shape(body))
        calls = [
            {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": given}
            for name, given in reply.calls
        ]
        whole = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model", "scripted"),
            "content": calls or [{"type": "text", "text": reply.text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": tokens_in(body["messages"]), "output_tokens": tokens_in(calls or reply.text)},
        }
        return named_events(_events(whole)) if body.get("stream") else HttpReply(json.dumps(whole))


API = Messages()


def _said(message: Message) -> list[Said]:
    """The results of tools come inside a message of the user's."""
    content = message["content"]
    results = [each for each in content if each["type"] == "tool_result"] if isinstance(content, list) else []
    said = [Said("tool", text_of(each.get("content")), bool(each.get("is_error"))) for each in results]
    text = text_of(content).strip("\n")
    return [*said, Said(message["role"], text)] if text or not said else said


def _offer(body: Message) -> Offer:
    given = [BASH | each if str(each.get("type")).startswith("bash_") else each for each in body.get("tools") or ()]
    tools = [
        Tool(each["name"], each.get("description") or "", each["input_schema"])
        for each in given
        if "input_schema" in each
    ]
    choice = body.get("tool_choice") or {}
    return Offer.of(tools, "any", [choice["name"]]) if "name" in choice else Offer.of(tools, choice.get("type"))


def _shape(body: Message) -> Schema | None:
    wanted = (body.get("output_config") or {}).get("format") or body.get("output_format")
    return wanted.get("schema", {}) if wanted else None


def _events(whole: Message) -> Iterator[Message]:
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty: Message = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(block["input"]))
            ]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}
