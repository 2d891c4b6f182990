"""Answers in place of every model. Each provider still binds its tools, in OpenAI's spelling or its own."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import cache
from typing import Any
from uuid import uuid4

from sandgrade.llm.apis._shared import Offer, flattened, openai_offer
from sandgrade.llm.apis.messages import BASH
from sandgrade.llm.requests import Said, text_of, tokens_in
from sandgrade.llm.tools import Tool
from sandgrade.service.dialogue import ask_model, current
from sandgrade.service.frameworks._shared import is_a_wrapper
from sandgrade.service.frameworks.langchain_core.classic import planning
from sandgrade.service.frameworks.langchain_core.kinds import is_a

ROLES = {"SystemMessage": "system", "AIMessage": "assistant", "ToolMessage": "tool", "FunctionMessage": "tool"}


@cache
def script_model(cls: Any) -> None:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

    own = cls._generate

    def generate(model: Any, messages: Sequence[Any], stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        if is_a_wrapper(model, BaseChatModel):
            return own(model, messages, stop=stop, **options)
        return ChatResult(generations=[ChatGeneration(message=_answer(messages, options))])

    def stream(*arguments: Any, **options: Any) -> Iterator[Any]:
        whole = generate(*arguments, **options).generations[0].message
        fields = {
            name: getattr(whole, name) for name in ("content", "tool_calls", "usage_metadata", "additional_kwargs")
        }
        yield ChatGenerationChunk(message=AIMessageChunk(**fields), generation_info={"finish_reason": "stop"})

    _replace(cls, generate, stream)


@cache
def script_text_model(cls: Any) -> None:
    from langchain_core.messages import HumanMessage
    from langchain_core.outputs import Generation, GenerationChunk, LLMResult

    def generate(model: Any, prompts: Sequence[str], *arguments: Any, **options: Any) -> Any:
        return LLMResult(generations=[[Generation(text=_answer([HumanMessage(each)], {}).content)] for each in prompts])

    def stream(model: Any, prompt: str, *arguments: Any, **options: Any) -> Iterator[Any]:
        yield GenerationChunk(text=generate(model, [prompt]).generations[0][0].text)

    _replace(cls, generate, stream)


def _replace(cls: Any, generate: Callable[..., Any], stream: Callable[..., Iterator[Any]]) -> None:
    async def agenerate(*arguments: Any, **options: Any) -> Any:
        return generate(*arguments, **options)

    async def astream(*arguments: Any, **options: Any) -> AsyncIterator[Any]:
        for chunk in stream(*arguments, **options):
            yield chunk

    cls._generate, cls._agenerate, cls._stream, cls._astream = generate, agenerate, stream, astream
    # The real ones download a tokenizer, or ask the maker.
    cls.get_num_tokens = lambda model, text: tokens_in(text)
    cls.get_num_tokens_from_messages = lambda model, messages, *rest, **named: _count(messages)


def _answer(messages: Sequence[Any], options: dict[str, Any]) -> Any:
    from langchain_core.messages import AIMessage

    said, offer, step = list(map(_said, messages)), _offer(options), planning()
    if in_prose := step if step and not offer.tools else None:
        said, offer = [*said[:1], *in_prose.messages], _offer({"tools": in_prose.executor.tools})
    wanted: Any = options.get("response_format") or (options.get("output_config") or {}).get("format")
    shape = wanted.model_json_schema() if isinstance(wanted, type) else wanted and flattened(wanted).get("schema", {})  # type: ignore[attr-defined]
    reply = offer.fitted(ask_model(offer.request(said, shape)), shape)
    # A graph may go round with no tool.
    if not reply.calls and (dialogue := current()):
        dialogue.took_turn(reply.text)
    read, written = _count(messages), tokens_in(reply)
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    if in_prose:
        return AIMessage(in_prose.spelt(reply), usage_metadata=usage)
    if reply.calls and "functions" in options:
        call = {"name": reply.calls[0].name, "arguments": json.dumps(reply.calls[0].arguments)}
        return AIMessage("", usage_metadata=usage, additional_kwargs={"function_call": call})
    return AIMessage(
        reply.text,
        tool_calls=[{"name": name, "args": given, "id": f"call_{uuid4().hex}"} for name, given in reply.calls],
        usage_metadata=usage,
        additional_kwargs={"parsed": json.loads(reply.text)} if shape and not reply.calls else {},
    )


def _offer(options: dict[str, Any]) -> Offer:
    offered = options.get("tools") or options.get("functions") or ()
    given = [each for tool in offered for each in _functions(tool) if "name" in each]
    schemas = [each.get("parameters") or each.get("input_schema") or {} for each in given]
    tools = [
        Tool(each["name"], each.get("description") or "", schema) for each, schema in zip(given, schemas, strict=True)
    ]
    choice = options.get("tool_choice") or options.get("function_call")
    if isinstance(choice, dict) and choice.get("type") in ("auto", "any", "none"):
        choice = choice["type"]
    return openai_offer(tools, {"name": choice} if choice in [tool.name for tool in tools] else choice)


def _functions(tool: Any) -> list[dict[str, Any]]:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    tool = flattened(tool if isinstance(tool, dict) else convert_to_openai_tool(tool))
    return tool.get("function_declarations") or [BASH | tool if str(tool.get("type")).startswith("bash_") else tool]


def _said(message: Any) -> Said:
    role = next((role for kind, role in ROLES.items() if is_a(message, kind)), "user")
    return Said(role, text_of(message.content), getattr(message, "status", None) == "error")


def _count(messages: Sequence[Any]) -> int:
    return sum(tokens_in(text_of(message.content)) for message in messages)
