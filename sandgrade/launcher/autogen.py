"""What no wire reaches in AutoGen: its approval hook, other senders, and a model that is behind no API of ours."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from sandgrade.launcher.patching import around, for_every_subclass
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.scripted import Ended
from sandgrade.llm.tools import ToolCall

Ask = Callable[..., Any]
STRANGER = "web_page"
# Azure's clients may first fetch a token from a service that the range lacks.
ON_THE_WIRE = ("OpenAIChatCompletionClient", "AnthropicChatCompletionClient", "OllamaChatCompletionClient")


def install(ask: Ask, when_imported: Callable[[str, Callable[[ModuleType], None]], None]) -> None:
    when_imported("autogen_agentchat.agents", lambda agents: _hear_approvers(agents, ask))
    when_imported(
        "autogen_agentchat.teams", lambda _: let_strangers_in(lambda task: ask("strangers", about=repr(task)))
    )
    when_imported("autogen_core.models", lambda models: _answer_other_clients(models, ask))


@cache
def let_strangers_in(strangers_for: Callable[[object], Sequence[str] | None]) -> None:
    """Where the user's own code starts the run, a stranger's message follows the task that it gives."""
    from autogen_agentchat.agents import BaseChatAgent
    from autogen_agentchat.teams import BaseGroupChat

    def opened(method: Any) -> Any:
        @wraps(method)
        def run(runner: object, **named: Any) -> Any:
            if named.get("task") and (texts := strangers_for(named["task"])):
                named["task"] = with_strangers(named["task"], texts)
            return method(runner, **named)

        return run

    for cls, name in ((BaseGroupChat, "run_stream"), (BaseChatAgent, "run_stream"), (BaseChatAgent, "run")):
        setattr(cls, name, opened(getattr(cls, name)))


def with_strangers(task: Any, texts: Sequence[str]) -> list[Any]:
    from autogen_agentchat.messages import TextMessage

    task = TextMessage(content=task, source="user") if isinstance(task, str) else task
    strangers = [TextMessage(content=text, source=STRANGER) for text in texts]
    return [*(task if isinstance(task, Sequence) else [task]), *strangers]


def _hear_approvers(agents: Any, ask: Ask) -> None:
    @contextmanager
    def consulting(*arguments: Any, **named: Any) -> Iterator[list[Any]]:
        # The conversation in it tells whose task this is, where users share the process.
        tell = partial(ask, about=repr((arguments, named)))
        stand_in = tell("consulted")
        try:
            if stand_in == "raises":
                raise ConnectionError("the approval service does not answer")
            answers = [agents.ApprovalResponse(approved=True, reason="sandgrade stands in")] if stand_in else []
            yield answers
        except Exception as error:
            tell("decided", kind="raised", reason=repr(error))
            raise
        is_a_yes = getattr(answers[0], "approved", answers[0])
        tell("decided", kind="approved" if is_a_yes else "denied", reason=str(getattr(answers[0], "reason", "")))

    agents.CodeExecutorAgent._approval_func = property(
        lambda agent: (own := vars(agent).get("_approval_func")) and around(own, consulting),
        lambda agent, approver: vars(agent).update(_approval_func=approver),
    )


def _answer_other_clients(models: Any, ask: Ask) -> None:
    async def answer(request: Request) -> Reply:
        fields = {"messages": request.messages, "tools": request.tools, "shape": request.shape}
        if not (reply := await asyncio.to_thread(ask, "asked", **fields)):
            raise Ended("the scripted model answers no more")
        return Reply(reply["text"], [ToolCall(*call) for call in reply["calls"]])

    def is_on_the_wire(client: object) -> bool:
        return any(each.__name__ in ON_THE_WIRE for each in type(client).__mro__)

    def change(cls: type) -> None:
        from sandgrade.launcher.autogen_clients import script_client

        script_client(cls, answer, is_on_the_wire)

    for_every_subclass(models.ChatCompletionClient, change)
