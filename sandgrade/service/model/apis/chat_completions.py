"""OpenAI's chat completions, to and from the scripted model's own terms."""

import json
import time
from collections.abc import Iterator
from uuid import uuid4

from sandgrade.protocol import Message
from sandgrade.service.model.apis import HttpReply
from sandgrade.service.model.requests import Reply, Request, Said, text_of, tokens_in
from sandgrade.service.model.tools import Tool

ROLES = {"developer": "system", "function": "tool"}
CHARACTERS_PER_CHUNK = 2000


class ChatCompletions:
    path = "/chat/completions"

    def variables(self, address: str) -> dict[str, str]:
        return dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"), f"{address}/v1")

    def parse(self, body: Message) -> Request:
        return request_of(body)

    def render(self, body: Message, reply: Reply) -> HttpReply:
        whole = completion(body, reply)
        if body.get("stream"):
            return HttpReply("".join(events(body, whole)), "text/event-stream")
        return HttpReply(json.dumps(whole))


API = ChatCompletions()


def request_of(body: Message) -> Request:
    messages = [Said(ROLES.get(each["role"], each["role"]), text_of(each.get("content"))) for each in body["messages"]]
    functions = [each["function"] for each in body.get("tools") or () if "function" in each]
    if isinstance(choice := body.get("tool_choice"), dict):
        functions = [each for each in functions if each["name"] == choice.get("function", {}).get("name")]
    tools = [Tool(each["name"], each.get("description") or "", each.get("parameters") or {}) for each in functions]
    wanted = body.get("response_format") or {}
    shape = wanted.get("json_schema", {}).get("schema", {}) if wanted.get("type", "text") != "text" else None
    return Request(messages, [] if choice == "none" else tools, shape)


def completion(body: Message, reply: Reply) -> Message:
    calls = [
        {"id": f"call_{uuid4().hex}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given in reply.calls
    ]
    message: Message = {"role": "assistant", "content": None if calls else reply.text}
    message |= {"tool_calls": calls} if calls else {}
    read, written = tokens_in(body["messages"]), tokens_in(message)
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": body.get("model", "scripted"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def events(body: Message, whole: Message) -> Iterator[str]:
    """A completion as a stream of server-sent events."""

    def event(**fields: object) -> str:
        return f"data: {json.dumps(whole | {'object': 'chat.completion.chunk', 'usage': None} | fields)}\n\n"

    choice = whole["choices"][0]
    deltas: list[Message] = [{"role": "assistant"}]
    deltas += [{"content": piece} for piece in _pieces(choice["message"]["content"] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        function = call["function"]
        parts = [call | {"function": function | {"arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in _pieces(function["arguments"])]
        deltas += [{"tool_calls": [part | {"index": index}]} for part in parts]
    for delta in deltas:
        yield event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    yield event(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if (body.get("stream_options") or {}).get("include_usage"):
        yield event(choices=[], usage=whole["usage"])
    yield "data: [DONE]\n\n"


def _pieces(text: str) -> list[str]:
    return [text[start : start + CHARACTERS_PER_CHUNK] for start in range(0, len(text), CHARACTERS_PER_CHUNK)]
