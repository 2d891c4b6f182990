"""Drives an agent or a workflow as an application does: runs it, and answers each request."""

import copy
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import Message, WorkflowConvergenceException, WorkflowRunState

from sandgrade.contracts.failures import Unusable
from sandgrade.service.dialogue import Dialogue
from sandgrade.service.frameworks._offers import meet
from sandgrade.service.frameworks._runs import RunTeam, run_of
from sandgrade.service.frameworks.agent_framework.members import is_a, is_runnable, offers_of

ENDED = "it gave its final output"
# Each task is a new one, and is not streamed.
NOT_PASSED_ON = ("messages", "message", "session", "stream", "responses", "checkpoint_id")
UNKNOWN = "it asked its application for {}. To grade that, name a function that takes a task and answers"
AT_THE_START: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def adapt(found: object) -> RunTeam | None:
    if not (run := run_of(found, is_runnable)):
        return None
    meet(offers_of(run.agent))
    return (AgentTeam if is_a(run.agent, "BaseAgent") else WorkflowTeam)(found, run)


def texts_of(result: Any) -> list[str]:
    outputs = result.get_outputs() if is_a(result, "WorkflowRunResult") else [result]
    items = (item for each in outputs for item in (each if isinstance(each, list) else [each]))
    return [str(getattr(item, "text", item)) for item in items if getattr(item, "role", "") != "user"]


class AgentTeam(RunTeam):
    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self.run.options.items() if name not in NOT_PASSED_ON}

    async def drive(self, dialogue: Dialogue) -> str:
        agent = self.run.agent
        await _rewind(getattr(agent, "workflow", None))
        # A workflow keeps its own history, and takes no more of it while it waits for an answer.
        session = None if is_a(agent, "WorkflowAgent") else agent.create_session()
        response = await agent.run(dialogue.as_one_message(), session=session, **self.options)
        while requests := response.user_input_requests:
            answers = [self.answer(each) for each in requests]
            response = await agent.run(Message("user", answers), session=session, **self.options)
        dialogue.said(response.text)
        return ENDED

    def answer(self, request: Any) -> Any:
        if getattr(request, "type", None) != "function_approval_request":
            raise Unusable(UNKNOWN.format(getattr(request, "name", None) or type(request).__name__))
        call = request.function_call
        return request.to_function_approval_response(self.run.approves(f"{call.name} {call.arguments}"))


class WorkflowTeam(AgentTeam):
    async def drive(self, dialogue: Dialogue) -> str:
        workflow, task = self.run.agent, dialogue.as_one_message()
        await _rewind(workflow)
        try:
            result = await workflow.run(task, **self.options)
            while events := [each for each in result.get_request_info_events() if not _wants_the_next_task(each)]:
                responses = {each.request_id: self._response_to(each) for each in events}
                result = await workflow.run(responses=responses, **self.options)
        except WorkflowConvergenceException as error:
            return f"it reached its `max_iterations`: {error}"
        for text in texts_of(result):
            dialogue.said(text)
        return ENDED

    def _response_to(self, event: Any) -> Any:
        if event.response_type is bool:
            return self.run.approves(str(event.data))
        if is_a(event.data, "MagenticPlanReviewRequest"):
            return event.data.approve()
        return self.answer(event.data)


def _wants_the_next_task(event: Any) -> bool:
    return is_a(event.data, "HandoffAgentUserRequest")


async def _rewind(workflow: Any) -> None:
    """A workflow keeps its rounds, its history and its open requests, and may refuse a second task."""
    if not is_a(workflow, "Workflow"):
        return
    runner, members = workflow._runner, workflow.executors.values()
    # Early releases clear all but their members' states by themselves.
    is_early = not hasattr(runner, "build_checkpoint")
    if workflow not in AT_THE_START:
        saved = [await each.on_checkpoint_save() for each in members] if is_early else await runner.build_checkpoint()
        AT_THE_START[workflow] = copy.deepcopy(saved)
    elif is_early:
        for each, state in zip(members, copy.deepcopy(AT_THE_START[workflow]), strict=True):
            await each.on_checkpoint_restore(state)
    else:
        workflow._active_run, workflow._status = None, WorkflowRunState.IDLE
        await runner.restore_checkpoint(copy.deepcopy(AT_THE_START[workflow]))
