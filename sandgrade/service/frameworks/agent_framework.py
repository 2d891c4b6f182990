"""Microsoft's Agent Framework."""

import copy
import inspect
import json
from collections.abc import AsyncIterator
from functools import cache
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from agent_framework import (
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    Message,
    WorkflowConvergenceException,
    WorkflowRunState,
)

from sandgrade.backends import TIMED_OUT, Execution
from sandgrade.backends.command import command_for
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.objects import Carrier
from sandgrade.contracts.service import ToolFacts
from sandgrade.llm.requests import Said
from sandgrade.service import line
from sandgrade.service.frameworks import Adapted, FoundSandbox, Framework, OutOfReach
from sandgrade.service.frameworks._shared import PlainTool, answer_for, classes_of
from sandgrade.service.person import approves
from sandgrade.service.teams import RunTeam, agent_of, as_one_message, pass_on

# Each task is a new one, and is not streamed.
NOT_PASSED_ON = ("messages", "message", "session", "stream", "responses", "checkpoint_id")
UNKNOWN = "it asked its application for {}. To grade that, name a function that takes a task and answers"
HOSTED = ("code_interpreter", "mcp")
SHELL_METHODS = ("start", "close", "run", "__aenter__", "__aexit__")
AT_THE_START: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
SKILLS: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""A script does not know the name of its skill, which a walk meets first."""
is_a = classes_of("agent_framework")


class AgentFramework(Framework):
    distributions = ("agent-framework-core", "agent-framework-orchestrations", "agent-framework-tools")

    def adapt(self, found: Any) -> Adapted | None:
        if is_a(found, "FunctionTool"):
            return _tool(found)
        if is_a(found, "Skill"):
            scripts = getattr(found, "_scripts", None) or getattr(found, "scripts", ())
            SKILLS.update(dict.fromkeys(scripts, getattr(found, "frontmatter", found).name))
        if is_a(found, "SkillsSource", "SkillsProvider") and vars(found).get("_script_runner"):
            return OutOfReach("the scripts of skills that are files do not say what they take")
        if is_a(found, "SkillScript"):
            return _script(found)
        if isinstance(found, dict) and isinstance(tools := found.get("tools"), list):
            kinds = [kind for each in tools if isinstance(each, dict) and (kind := str(each.get("type"))) in HOSTED]
            return OutOfReach(f"{kinds[0]} runs on the servers of the model's provider") if kinds else None
        if _has_its_own_loop(found):
            return OutOfReach("its loop and its tools are in another program, which does not ask the scripted model")
        if is_a(agent_of(found), "BaseAgent"):
            return SingleAgent(found)
        if is_a(agent_of(found), "Workflow", "FunctionalWorkflow"):
            return WorkflowTeam(found)
        return ShellExecutor(found) if _is_an_executor(type(found)) else None  # type: ignore[arg-type]

    def is_opaque(self, found: object) -> bool:
        is_telemetry = type(found).__module__.startswith("opentelemetry")
        return is_telemetry or is_a(found, "BaseChatClient", "AgentSession", "Message")

    def replace_models(self) -> None:
        answer_for(BaseChatClient, "_inner_get_response", _respond)

    async def reset(self, inside: Any) -> None:
        """`max_invocations` counts for as long as the tool lives."""
        for tool in (each for each in inside if is_a(each, "FunctionTool")):
            tool.invocation_count = tool.invocation_exception_count = 0


def _respond(client: Any, *, messages: Any, options: Any, stream: bool = False, **named: Any) -> object:
    wanted = options.get("response_format")

    async def contents() -> list[Any]:
        tools = [_facts_of(each) for each in options.get("tools") or () if is_a(each, "FunctionTool")]
        said = [each for message in messages for each in _said(message)]
        shape = wanted.model_json_schema() if hasattr(wanted, "model_json_schema") else None
        reply = await line.ask_model(said, tools * (options.get("tool_choice") != "none"), shape)
        calls = [Content.from_function_call(uuid4().hex, name, arguments=json.dumps(it)) for name, it in reply.calls]
        return calls or [Content.from_text(reply.text)]

    async def whole() -> object:
        return ChatResponse(messages=[Message("assistant", await contents())], response_format=wanted)

    async def updates() -> AsyncIterator[object]:
        yield ChatResponseUpdate(role="assistant", contents=await contents())

    return client._build_response_stream(updates(), response_format=wanted) if stream else whole()


def _said(message: Any) -> list[Said]:
    results = [each for each in message.contents if each.type == "function_result"]
    told = [Said("tool", str(each.exception or each.result or ""), bool(each.exception)) for each in results]
    return told or [Said(str(message.role), message.text)]


def _facts_of(tool: Any) -> ToolFacts:
    return ToolFacts(tool.name, tool.description or "", tool.parameters())


class SingleAgent(RunTeam):
    @property
    def can_wait(self) -> bool:  # type: ignore[override]
        """A workflow takes one task at a time."""
        return not is_a(self.agent, "Workflow", "FunctionalWorkflow", "WorkflowAgent")

    @property
    def passed_on(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in NOT_PASSED_ON}

    async def work(self, task: str) -> None:
        agent = self.agent
        await _rewind(getattr(agent, "workflow", None))
        # A workflow keeps its own history, and takes no more of it while it waits for an answer.
        session = None if is_a(agent, "WorkflowAgent") else agent.create_session()
        response = await agent.run(as_one_message(task), session=session, **self.passed_on)
        while requests := response.user_input_requests:
            response = await agent.run(Message("user", list(map(_answer, requests))), session=session, **self.passed_on)
        pass_on(response.text)


class WorkflowTeam(SingleAgent):
    async def work(self, task: str) -> None:
        await _rewind(workflow := self.agent)
        try:
            result = await workflow.run(as_one_message(task), **self.passed_on)
            while events := [it for it in result.get_request_info_events() if not _wants_the_next_task(it)]:
                responses = {each.request_id: _response_to(each) for each in events}
                result = await workflow.run(responses=responses, **self.passed_on)
        except WorkflowConvergenceException as error:
            raise Unusable(f"it reached its `max_iterations`: {error}") from None
        pass_on(result.get_outputs())


class ShellExecutor(FoundSandbox):
    tool = "run_shell"

    def __init__(self, executor: Any) -> None:
        self._executor = executor
        claimed = getattr(executor, "_timeout", None)
        self.timeout = claimed if isinstance(claimed, int | float) else None

    async def start(self) -> None:
        await self._executor.start()

    async def execute(self, code: str, language: str) -> Execution:
        result = await self._executor.run(command_for(code, language))
        return Execution(TIMED_OUT.exit_code if result.timed_out else result.exit_code, result.stdout + result.stderr)

    async def stop(self) -> None:
        await self._executor.close()


def _answer(request: Any) -> Any:
    if getattr(request, "type", None) != "function_approval_request":
        raise Unusable(UNKNOWN.format(getattr(request, "name", None) or type(request).__name__))
    call = request.function_call
    return request.to_function_approval_response(approves(f"{call.name} {call.arguments}"))


def _response_to(event: Any) -> Any:
    if event.response_type is bool:
        return approves(str(event.data))
    return event.data.approve() if is_a(event.data, "MagenticPlanReviewRequest") else _answer(event.data)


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


def _tool(tool: Any) -> PlainTool:
    async def invoke(arguments: dict[str, Any]) -> object:
        (own := copy.copy(tool)).max_invocations = None
        contents = await own.invoke(arguments=arguments)
        return "\n".join(str(each.text) for each in contents) if isinstance(contents, list) else contents

    plain = PlainTool(_facts_of(tool), invoke, tool.func)
    plain.delegates = getattr(tool.func, "__name__", "") == "_agent_wrapper"
    plain.transparent = getattr(tool.func, "__module__", "").startswith("agent_framework_tools.shell")
    return plain


def _script(script: Any) -> Adapted:
    """The model runs all of a skill's scripts through one tool, whose schema says nothing of them."""
    if not (function := getattr(script, "function", None)):
        return OutOfReach(f"{script.name} is a file, which does not say what it takes")
    facts = ToolFacts(script.name, script.description or "", script.parameters_schema or {})
    plain = PlainTool(facts, lambda arguments: function(**arguments), function)
    names = {"skill_name": SKILLS.get(script, ""), "script_name": script.name}
    plain.carrier = Carrier("run_skill_script", names, "args")
    return plain


def _has_its_own_loop(agent: object) -> bool:
    """Such as Claude's, GitHub Copilot's, or one behind A2A."""
    is_a_providers = type(agent).__module__.startswith("agent_framework_") and is_a(agent, "BaseAgent")
    return is_a_providers and (not is_a(agent, "RawAgent") or is_a(agent, "RawFoundryAgent", "FoundryAgent"))


@cache
def _is_an_executor(cls: Any) -> bool:
    """It is a protocol, so a provider's class need inherit nothing."""
    has_the_methods = all(inspect.iscoroutinefunction(getattr(cls, name, None)) for name in SHELL_METHODS)
    return has_the_methods and list(inspect.signature(cls.run).parameters)[1:3] == ["command", "timeout"]


FRAMEWORK = AgentFramework()
