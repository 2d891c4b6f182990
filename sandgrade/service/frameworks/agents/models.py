"""Answers in place of every model. The SDK's own terms are those of the Responses API."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from functools import cache
from typing import Any, get_args

import agents
from agents.models.openai_responses import Converter
from openai.types.responses import Response, ResponseStreamEvent

from sandgrade.llm.apis.responses import API, events
from sandgrade.protocol import Message
from sandgrade.service.dialogue import ask_model
from sandgrade.service.frameworks._shared import is_a_wrapper

SIGNATURE = inspect.signature(agents.Model.get_response)
EVENTS = {get_args(cls.model_fields["type"].annotation)[0]: cls for cls in get_args(get_args(ResponseStreamEvent)[0])}


@cache
def script_model(cls: Any) -> None:
    own_get, own_stream = cls.get_response, cls.stream_response

    async def get_response(*arguments: Any, **named: Any) -> Any:
        if is_a_wrapper(arguments[0], agents.Model):
            return await own_get(*arguments, **named)
        whole = await _answer(SIGNATURE.bind_partial(*arguments, **named).arguments)
        counts = {name: count for name, count in whole["usage"].items() if name.endswith("_tokens")}
        output = Response.construct(**whole).output
        return agents.ModelResponse(output=output, usage=agents.Usage(requests=1, **counts), response_id=whole["id"])

    async def stream_response(*arguments: Any, **named: Any) -> AsyncIterator[Any]:
        if is_a_wrapper(arguments[0], agents.Model):
            async for event in own_stream(*arguments, **named):
                yield event
            return
        for event in events(await _answer(SIGNATURE.bind_partial(*arguments, **named).arguments)):
            yield EVENTS[event["type"]].construct(**event)

    cls.get_response, cls.stream_response = get_response, stream_response


async def _answer(given: dict[str, Any]) -> Message:
    await asyncio.sleep(0)
    body = {
        "instructions": given["system_instructions"],
        "input": given["input"],
        "tools": Converter.convert_tools(given["tools"], given["handoffs"]).tools,
        "text": Converter.get_response_format(given["output_schema"]) or None,
        "previous_response_id": given.get("previous_response_id"),
        "conversation": given.get("conversation_id"),
    }
    return API.response(body, ask_model(API.parse(body)))
