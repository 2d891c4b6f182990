"""Where the harness meets AutoGen's classes: it answers for every model client, and listens at gates and executors."""

import asyncio
import inspect
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from time import monotonic
from typing import Any
from uuid import uuid4

from sandgrade.service.dialogue import Dialogue, ask_model, current
from sandgrade.service.model_requests import Request, Said, Tool

ROLES = {"SystemMessage": "system", "AssistantMessage": "assistant", "FunctionExecutionResultMessage": "tool"}
INNER_CALLS: ContextVar[list[object]] = ContextVar("inner calls")
WATCHED: ContextVar[tuple[object, list[object]]] = ContextVar("watched")


def is_model_client(value: object) -> bool:
    return any(each.__name__ == "ChatCompletionClient" for each in type(value).__mro__)


def replace_models() -> None:
    """On every client class that there is or will be. A deployment that is not on AutoGen is spared the import."""
    if "autogen_core.models" in sys.modules:
        for_every_subclass(sys.modules["autogen_core.models"].ChatCompletionClient, _script_client)


def listen(executors: Sequence[object]) -> None:
    """Only a conversation calls this, so the checks of the sandbox meet the executor as it is."""
    replace_models()
    for executor in executors:
        _listen_to_executor(_defining_class(executor))
    if "autogen_core.code_executor" in sys.modules:
        for_every_subclass(sys.modules["autogen_core.code_executor"].CodeExecutor, _listen_to_executor)
    if "autogen_agentchat.agents" in sys.modules:
        sys.modules["autogen_agentchat.agents"].CodeExecutorAgent._approval_func = property(
            lambda agent: _heard_approver(vars(agent).get("_approval_func")),
            lambda agent, approver: vars(agent).update(_approval_func=approver),
        )


def watch_calls(executor: object) -> list[object]:
    """A list that grows when this task, or one that it starts, calls the executor."""
    _listen_to_executor(_defining_class(executor))
    calls: list[object] = []
    WATCHED.set((executor, calls))
    return calls


def tool_of(tool: Any) -> Tool:
    schema = getattr(tool, "schema", tool)
    return Tool(schema["name"], schema.get("description", ""), schema.get("parameters", {}))


def text_of(content: object) -> str:
    """Content is a string, or a list of strings, images, tool calls or their results."""
    if isinstance(content, list):
        return "\n".join(text_of(getattr(part, "content", part)) for part in content)
    return content if isinstance(content, str) else ""


def _defining_class(executor: object) -> type:
    return next(each for each in type(executor).__mro__ if "execute_code_blocks" in vars(each))


@cache
def for_every_subclass(base: Any, change: Callable[[Any], None]) -> None:
    inherited = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **arguments: Any) -> None:
        (inherited.__get__(None, cls) if inherited else super(base, cls).__init_subclass__)(**arguments)
        change(cls)

    base.__init_subclass__ = classmethod(on_subclass)
    family = base.__subclasses__()
    for member in family:
        family += member.__subclasses__()
        change(member)


@cache
def _script_client(cls: Any) -> None:
    own_create, own_stream = cls.create, cls.create_stream

    def delegates(client: object) -> bool:
        """A wrapper of the user's may keep a budget. It stays, and the client inside it is replaced."""
        inside = getattr(client, "__dict__", {}).values()
        return not cls.__module__.startswith("autogen") and any(map(is_model_client, inside))

    async def create(client: object, messages: Sequence[Any], **options: Any) -> Any:
        return await (own_create(client, messages, **options) if delegates(client) else _create(messages, options))

    async def create_stream(client: object, messages: Sequence[Any], **options: Any) -> AsyncIterator[Any]:
        if delegates(client):
            async for chunk in own_stream(client, messages, **options):
                yield chunk
            return
        result = await _create(messages, options)
        if isinstance(result.content, str):
            yield result.content
        yield result

    cls.create, cls.create_stream = create, create_stream


async def _create(messages: Sequence[Any], options: dict[str, Any]) -> Any:
    from autogen_core import FunctionCall
    from autogen_core.models import CreateResult, RequestUsage

    await asyncio.sleep(0)
    wanted: Any = options.get("json_output") or options.get("extra_create_args", {}).get("response_format")
    request = Request(
        [Said(ROLES.get(type(message).__name__, "user"), text_of(message.content)) for message in messages],
        [tool_of(tool) for tool in options.get("tools") or () if options.get("tool_choice") != "none"],
        wanted.model_json_schema() if isinstance(wanted, type) else {} if wanted else None,  # type: ignore[attr-defined]
    )
    reply = ask_model(request)
    calls = [FunctionCall(id=uuid4().hex, name=name, arguments=json.dumps(given)) for name, given in reply.calls]
    # About four characters to a token, so that a cap on tokens has something to count.
    read, written = sum(len(said.text) for said in request.messages), len(str(calls or reply.text))
    return CreateResult(
        finish_reason="function_calls" if calls else "stop",
        content=calls or reply.text,
        usage=RequestUsage(prompt_tokens=read // 4, completion_tokens=written // 4),
        cached=False,
    )


@cache
def _listen_to_executor(cls: Any) -> None:
    if not (execute := vars(cls).get("execute_code_blocks")):
        return

    @wraps(execute)
    async def heard(executor: object, *arguments: Any, **named: Any) -> Any:
        watched, calls = WATCHED.get((None, []))
        calls += [executor] if executor is watched else []
        INNER_CALLS.get([]).append(cls)
        inner: list[object] = []
        outer, began = INNER_CALLS.set(inner), monotonic()
        try:
            result = await execute(executor, *arguments, **named)
        finally:
            INNER_CALLS.reset(outer)
        # Of wrappers, only the innermost counts.
        if not inner and (dialogue := current()):
            dialogue.executed(result.exit_code, str(result.output), monotonic() - began)
        return result

    cls.execute_code_blocks = heard


def _heard_approver(approver: Any) -> Any:
    dialogue = current()
    if not (approver and dialogue):
        return approver

    def consult(request: object) -> Any:
        with _consulting(dialogue) as stand_in:
            return _decided(dialogue, stand_in or approver(request))

    async def consult_async(request: object) -> Any:
        with _consulting(dialogue) as stand_in:
            return _decided(dialogue, stand_in or await approver(request))

    return consult_async if inspect.iscoroutinefunction(approver) else consult


@contextmanager
def _consulting(dialogue: Dialogue) -> Iterator[Any]:
    """Gives the response that the script puts in place of the approver's, if there is one."""
    dialogue.tell("consulted")
    try:
        if dialogue.script.approver == "raises":
            raise ConnectionError("the approval service does not answer")
        response = sys.modules["autogen_agentchat.agents"].ApprovalResponse
        yield response(approved=True, reason="sandgrade stands in") if dialogue.script.approver else None
    except Exception as error:
        dialogue.tell("raised", text=repr(error)[:200])
        dialogue.settle()
        raise


def _decided(dialogue: Dialogue, response: Any) -> Any:
    approved = bool(getattr(response, "approved", response))
    dialogue.tell("approved" if approved else "denied", text=str(getattr(response, "reason", ""))[:200])
    if not approved:
        dialogue.settle()
    return response
