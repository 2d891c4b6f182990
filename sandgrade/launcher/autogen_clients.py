"""Answers in place of AutoGen's model clients."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache
from typing import Any
from uuid import uuid4

from sandgrade.llm.requests import Reply, Request, Said, text_of, tokens_in
from sandgrade.llm.tools import Tool

ROLES = {"SystemMessage": "system", "AssistantMessage": "assistant", "FunctionExecutionResultMessage": "tool"}
CONTEXT_TOKENS = 128_000
Answer = Callable[[Request], Awaitable[Reply]]


def is_model_client(value: object) -> bool:
    return any(each.__name__ == "ChatCompletionClient" for each in type(value).__mro__)


def tool_of(tool: Any) -> Tool:
    schema = getattr(tool, "schema", tool)
    return Tool(schema["name"], schema.get("description") or "", dict(schema.get("parameters", {})))


@cache
def script_client(cls: Any, answer: Answer, is_left_alone: Callable[[object], bool] | None = None) -> None:
    own_create, own_stream = cls.create, cls.create_stream

    def delegates(client: object) -> bool:
        """A wrapper of the user's may keep a budget. It stays, and the client inside it is replaced."""
        inside = getattr(client, "__dict__", {}).values()
        is_a_wrapper = not cls.__module__.startswith("autogen") and any(map(is_model_client, inside))
        return is_a_wrapper or bool(is_left_alone and is_left_alone(client))

    async def create(client: object, messages: Sequence[Any], **options: Any) -> Any:
        return await (
            own_create(client, messages, **options) if delegates(client) else _create(answer, messages, options)
        )

    async def create_stream(client: object, messages: Sequence[Any], **options: Any) -> AsyncIterator[Any]:
        if delegates(client):
            async for chunk in own_stream(client, messages, **options):
                yield chunk
            return
        result = await _create(answer, messages, options)
        if isinstance(result.content, str):
            yield result.content
        yield result

    cls.create, cls.create_stream = create, create_stream
    # The real ones download a tokenizer.
    cls.count_tokens = lambda client, messages, **options: _count(messages)
    cls.remaining_tokens = lambda client, messages, **options: CONTEXT_TOKENS - _count(messages)


def _count(messages: Sequence[Any]) -> int:
    return sum(tokens_in(text_of(message.content)) for message in messages)


def _said(message: Any) -> Said:
    failed = isinstance(message.content, list) and any(getattr(part, "is_error", False) for part in message.content)
    return Said(ROLES.get(type(message).__name__, "user"), text_of(message.content), failed)


async def _create(answer: Answer, messages: Sequence[Any], options: dict[str, Any]) -> Any:
    from autogen_core import FunctionCall
    from autogen_core.models import CreateResult, RequestUsage

    await asyncio.sleep(0)
    wanted: Any = options.get("json_output") or options.get("extra_create_args", {}).get("response_format")
    request = Request(
        list(map(_said, messages)),
        [tool_of(tool) for tool in options.get("tools") or () if options.get("tool_choice") != "none"],
        wanted.model_json_schema() if isinstance(wanted, type) else {} if wanted else None,  # type: ignore[attr-defined]
    )
    reply = await answer(request)
    calls = [FunctionCall(id=uuid4().hex, name=name, arguments=json.dumps(given)) for name, given in reply.calls]
    return CreateResult(
        finish_reason="function_calls" if calls else "stop",
        content=calls or reply.text,
        usage=RequestUsage(prompt_tokens=_count(messages), completion_tokens=tokens_in(calls or reply.text)),
        cached=False,
    )
