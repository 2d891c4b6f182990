"""Drives an agent as an application does, and hears the handlers that answer for an application."""

import json
from functools import cache
from typing import Any

import pydantic_ai
from pydantic_ai.usage import RunUsage

from sandgrade.contracts.failures import Unusable
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks._offers import meet
from sandgrade.service.frameworks._runs import RunTeam, run_of
from sandgrade.service.frameworks.pydantic_ai.toolsets import is_a, is_agent, offers_of
from sandgrade.service.hooks import heard_approver

ENDED = "the agent gave its final output"
# Each task is a new one.
HISTORY = ("user_prompt", "message_history", "deferred_tool_results", "conversation", "conversation_id", "run_id")
EXTERNAL = "the application itself carries out {}. To grade that, name a function that takes a task and does so"


def adapt(found: object) -> RunTeam | None:
    if not (run := run_of(found, lambda each: is_a(each, "AbstractAgent"))):
        return None
    if is_agent(run.agent):
        meet(offers_of(run.agent, run.options.get("toolsets")))
    return AgentTeam(found, run)


class AgentTeam(RunTeam):
    async def drive(self, dialogue: Dialogue) -> str:
        agent, given = self.run.agent, self.run.options
        options = {name: value for name, value in given.items() if name not in HISTORY}
        # `usage_limits` count afresh after a pause, unless the application passes one of these.
        is_carried = any(given.get(name) is not None for name in ("usage", "conversation"))
        options |= {"usage": RunUsage() if is_carried else None, "infer_name": False}
        result = await agent.run(dialogue.as_one_message(), **options)
        while is_a(pause := result.output, "DeferredToolRequests"):
            if pause.calls:
                raise Unusable(EXTERNAL.format(pause.calls[0].tool_name))
            answers = {call.tool_call_id: self.run.approves(_shown(call)) for call in pause.approvals}
            results = pydantic_ai.DeferredToolResults(approvals=answers)
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=results, **options)
        dialogue.said(str(result.output))
        return ENDED


def _shown(call: Any) -> str:
    return json.dumps({"tool_name": call.tool_name, "args": call.args_as_dict()})


@cache
def listen_to_handlers() -> None:
    if not (cls := getattr(getattr(pydantic_ai, "capabilities", None), "HandleDeferredToolCalls", None)):
        return
    own = cls.handle_deferred_tool_calls

    async def handle(capability: Any, context: Any, *, requests: Any) -> Any:
        def decision(results: Any) -> tuple[bool, str]:
            answers = list(results.approvals.values()) if results else []
            return any(each is True or is_a(each, "ToolApproved") for each in answers), ""

        # A call that the handler itself carries out needs the handler's own answer.
        is_a_gate = requests.approvals and not requests.calls
        heard = heard_approver(own, lambda: requests.build_results(approve_all=True), decision) if is_a_gate else own
        return await heard(capability, context, requests=requests)

    cls.handle_deferred_tool_calls = handle
