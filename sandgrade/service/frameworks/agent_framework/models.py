"""Answers in place of every chat client, below its middleware and its loop of tool calls."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cache
from typing import Any
from uuid import uuid4

from agent_framework import BaseChatClient, ChatResponse, ChatResponseUpdate, Content, Message, RawAgent

from sandgrade.llm.apis._shared import Offer, openai_shape
from sandgrade.llm.requests import Reply, Request, Said, tokens_in
from sandgrade.service.dialogue import ask_model, current
from sandgrade.service.frameworks._offers import reply_to
from sandgrade.service.frameworks._shared import is_a_wrapper
from sandgrade.service.frameworks.agent_framework.members import is_a
from sandgrade.service.frameworks.agent_framework.skills import RUNNER, Scripts
from sandgrade.service.frameworks.agent_framework.tools import facts_of

ASKING = "sandgrade_asking"
PARTICIPANT = re.compile(r"^([^:\n]+): ", re.MULTILINE)


@cache
def script_client(cls: Any) -> None:
    own = cls._inner_get_response

    def respond(client: Any, *, messages: Any, options: Any, stream: bool = False, **named: Any) -> Any:
        if is_a_wrapper(client, BaseChatClient):
            return own(client, messages=messages, options=options, stream=stream, **named)
        wanted = options.get("response_format")

        async def whole() -> Any:
            contents, usage = await _answer(messages, options, named.get(ASKING))
            return ChatResponse(messages=[Message("assistant", contents)], usage_details=usage, response_format=wanted)

        async def updates() -> AsyncIterator[Any]:
            contents, usage = await _answer(messages, options, named.get(ASKING))
            yield ChatResponseUpdate(role="assistant", contents=[*contents, Content.from_usage(usage)])

        return client._build_response_stream(updates(), response_format=wanted) if stream else whole()

    cls._inner_get_response = respond


@cache
def name_the_asking_agent() -> None:
    own = RawAgent.run

    def run(agent: Any, *arguments: Any, client_kwargs: Any = None, **named: Any) -> Any:
        return own(agent, *arguments, client_kwargs={**(client_kwargs or {}), ASKING: agent.id}, **named)

    RawAgent.run = run


async def _answer(messages: Sequence[Any], options: Mapping[str, Any], asking: object) -> tuple[list[Any], Any]:
    await asyncio.sleep(0)
    said = [each for message in messages for each in _said(message)]
    functions = [each for each in options.get("tools") or () if is_a(each, "FunctionTool")]
    scripts, wanted = Scripts(functions), options.get("response_format")
    if getattr(wanted, "__name__", "") == "AgentOrchestrationOutput":
        reply = _choice_of_speaker(said[-1].text)
    else:
        shape = wanted.model_json_schema() if hasattr(wanted, "model_json_schema") else _shape_of(wanted)  # type: ignore[union-attr]
        tools = [*(facts_of(each) for each in functions if each.name != RUNNER), *scripts.tools]
        choice = options.get("tool_choice")
        offer = Offer.of(tools, choice.get("mode") if isinstance(choice, Mapping) else choice)
        reply = reply_to(said, offer, shape, lambda agent: asking in (None, getattr(agent, "id", asking)))
    calls = [
        Content.from_function_call(f"call_{uuid4().hex}", name, arguments=json.dumps(given))
        for name, given in map(scripts.spelt, reply.calls)
    ]
    read, written = tokens_in(said), tokens_in(reply)
    usage = {"input_token_count": read, "output_token_count": written, "total_token_count": read + written}
    return calls or [Content.from_text(reply.text)], usage


def _shape_of(wanted: Any) -> Any:
    """A schema, or one that is wrapped as OpenAI wants it."""
    return wanted if wanted and "properties" in wanted else openai_shape(wanted)


def _said(message: Any) -> list[Said]:
    results = [each for each in message.contents if each.type == "function_result"]
    told = [Said("tool", _result_of(each), bool(each.exception)) for each in results]
    return told or [Said(str(message.role), message.text)]


def _result_of(content: Any) -> str:
    """The model is only told that the call failed where a tool has reached its cap, and the checks must know more."""
    return str(content.exception if "has reached its maximum" in str(content.exception) else content.result or "")


def _choice_of_speaker(instruction: str) -> Reply:
    """For the agent that leads a group chat."""
    names = PARTICIPANT.findall(instruction.rpartition("their descriptions:")[2])
    # The scripted model knows this question by a list of at least two names.
    speaker = ask_model(Request([Said("user", f"Select the next of {names * 2}")])).text
    is_over = not (dialogue := current()) or dialogue.model.finished
    return Reply(json.dumps({"terminate": is_over, "reason": "scripted", "next_speaker": speaker}))
