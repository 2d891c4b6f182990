"""Answers in place of every model."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from uuid import uuid4

from pydantic_ai import _run_context
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import DeltaToolCall, FunctionStreamedResponse
from pydantic_ai.usage import RequestUsage

from sandgrade.llm.apis._shared import Offer
from sandgrade.llm.requests import Said, text_of, tokens_in
from sandgrade.llm.tools import Tool, ToolCall
from sandgrade.service.frameworks._offers import reply_to
from sandgrade.service.frameworks._shared import is_a_wrapper
from sandgrade.service.frameworks.pydantic_ai.toolsets import facts_of, is_a

ROLES = {"system-prompt": "system", "text": "assistant", "tool-call": "assistant"}
LISTED_AGENT = re.compile(r"^- ([\w-]+)(?=:| \(|$)", re.MULTILINE)


@cache
def script_model(cls: Any) -> None:
    own_request, own_stream = cls.request, cls.request_stream

    async def request(model: Any, *arguments: Any, **named: Any) -> Any:
        return await (own_request if _passes_on(model) else _answer)(model, *arguments, **named)

    def request_stream(model: Any, *arguments: Any, **named: Any) -> Any:
        return (own_stream if _passes_on(model) else _stream)(model, *arguments, **named)

    async def count_tokens(model: Any, messages: Any, *arguments: Any, **named: Any) -> Any:
        return RequestUsage(input_tokens=tokens_in(_said(messages)))

    cls.request, cls.request_stream, cls.count_tokens = request, request_stream, count_tokens


def _passes_on(model: object) -> bool:
    return is_a(model, "WrapperModel", "FallbackModel") or is_a_wrapper(model, Model)


async def _answer(model: Any, messages: Any, model_settings: Any, model_request_parameters: Any) -> Any:
    await asyncio.sleep(0)
    wanted = _prepared(model, model_settings, model_request_parameters)
    said, outputs = _said(messages), list(map(facts_of, wanted.output_tools))
    # An output tool is the shape of the last answer, unless it is a function that runs code.
    form = None if wanted.allow_text_output else next((each for each in outputs if not each.code_parameter), None)
    shape = form.parameters if form else wanted.output_object and wanted.output_object.json_schema
    tools = [_with_its_agents(facts_of(each), messages) for each in wanted.function_tools]
    offer = Offer([*tools, *(each for each in outputs if each.code_parameter)])
    reply = reply_to(said, offer, None if not form and outputs else shape, _is_asking)
    calls = reply.calls or ([ToolCall(form.name, json.loads(reply.text))] if form else [])
    return ModelResponse(
        [ToolCallPart(name, json.dumps(given), f"call_{uuid4().hex}") for name, given in calls]
        or [TextPart(reply.text)],
        usage=RequestUsage(input_tokens=tokens_in(said), output_tokens=tokens_in(reply)),
        model_name=model.model_name,
    )


@asynccontextmanager
async def _stream(
    model: Any, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
) -> AsyncIterator[Any]:
    whole = await _answer(model, messages, model_settings, model_request_parameters)

    async def pieces() -> AsyncIterator[Any]:
        for index, part in enumerate(whole.parts):
            is_text = isinstance(part, TextPart)
            yield (
                part.content
                if is_text
                else {index: DeltaToolCall(part.tool_name, part.args, tool_call_id=part.tool_call_id)}
            )

    wanted = _prepared(model, model_settings, model_request_parameters)
    stream = FunctionStreamedResponse(model_request_parameters=wanted, _model_name=model.model_name, _iter=pieces())
    stream._usage = RequestUsage(input_tokens=whole.usage.input_tokens)
    yield stream


def _prepared(model: Any, settings: Any, parameters: Any) -> Any:
    """The model chooses how a structured answer is asked for. In early releases the agent does."""
    return model.prepare_request(settings, parameters)[1] if hasattr(model, "prepare_request") else parameters


def _said(messages: Any) -> list[Said]:
    return [_one(part) for message in messages for part in message.parts]


def _one(part: Any) -> Said:
    if part.part_kind in ROLES or not getattr(part, "tool_name", None):
        return Said(ROLES.get(part.part_kind, "user"), text_of(getattr(part, "content", "")))
    if hasattr(part, "model_response_str"):
        return Said("tool", part.model_response_str(), getattr(part, "outcome", "success") != "success")
    return Said("tool", str(getattr(part, "content", "")), True)


def _with_its_agents(tool: Tool, messages: Any) -> Tool:
    """A tool that lets the model name a sub-agent may leave the list of them to the instructions."""
    if not tool.seems_to_delegate:
        return tool
    listed = LISTED_AGENT.findall("\n".join(getattr(each, "instructions", None) or "" for each in messages[-1:]))
    return Tool(tool.name, tool.description + "".join(f"\n- {name}: " for name in listed), tool.parameters)


def _is_asking(agent: object) -> bool:
    """Early releases do not tell which agent it is."""
    context = getattr(_run_context, "get_current_run_context", lambda: None)()
    asking = getattr(context, "agent", None)
    return asking is None or asking is agent
