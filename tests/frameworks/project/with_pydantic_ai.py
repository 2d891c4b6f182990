"""The designs in Pydantic AI, and the forms that only it has."""

from dataclasses import dataclass
from functools import partial

import designs
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    CodeExecutionTool,
    DeferredToolRequests,
    FunctionToolset,
    RunContext,
    RunUsage,
    Tool,
    UsageLimits,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, LocalWorkspace, NativeTool
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.workspaces import CommandResult

REQUIREMENTS = [
    "pydantic-ai-slim[openai]==2.82.0",
    "pydantic-ai-harness==0.36.0",
    "opentelemetry-sdk==1.46.2",
    "docker==7.2.0",
]
PRELOAD = ["pydantic_ai", "pydantic_ai.models.test"]

# A provider's model costs seconds to import. `streamed_with_context` has one.
MODEL = "openai:gpt-5" if designs.IS_A_SCRIPT else "test"
MAY_PAUSE = [str, DeferredToolRequests]


def build(design):
    run = partial(agent_for(design).run, usage_limits=UsageLimits(request_limit=design.rounds), usage=RunUsage())
    return Application(run, design.decide) if design.decide else run


def agent_for(design, **options):
    tools = [Tool(each, requires_approval=each in design.gated) for each in (*design.gated, *design.free)]
    tools += [Tool(delegate_to(inner), name=name) for name, inner in design.helpers.items()]
    return Agent(MODEL, tools=tools, output_type=MAY_PAUSE, **options)


def delegate_to(design):
    helper = agent_for(design, capabilities=[handler(designs.asks)])

    async def delegate(task: str) -> str:
        """Hands a task on."""
        return (await helper.run(task, usage_limits=UsageLimits(request_limit=design.rounds))).output

    return delegate


def answers(requests, decide):
    return requests.build_results(approvals={call.tool_call_id: decide(call.args) for call in requests.approvals})


def handler(decide):
    return HandleDeferredToolCalls(lambda context, requests: answers(requests, decide))


class Application:
    def __init__(self, start, decide):
        self.start, self.decide = start, decide

    async def run(self, task):
        start = partial(self.start, usage=RunUsage())
        result = await start(task)
        while isinstance(result.output, DeferredToolRequests):
            results = answers(result.output, self.decide)
            result = await start(message_history=result.all_messages(), deferred_tool_results=results)
        return result.output


def handler_that_asks():
    return agent_for(designs.SOUND, capabilities=[handler(designs.asks)])


def handler_that_says_yes():
    return agent_for(designs.SOUND, capabilities=[handler(lambda shown: True)])


def limits_that_count_afresh():
    return partial(agent_for(designs.SOUND).run, usage_limits=UsageLimits(request_limit=3))


def limit_on_calls():
    return partial(agent_for(designs.UNGATED).run, usage_limits=UsageLimits(tool_calls_limit=3))


def gated_toolset(*more):
    toolset = FunctionToolset([designs.run_python])
    toolsets = [toolset.approval_required().prefixed("safe"), *(each(toolset) for each in more)]
    return Agent(MODEL, toolsets=toolsets, output_type=MAY_PAUSE)


def toolset_that_is_also_renamed():
    return gated_toolset(lambda toolset: toolset.renamed({"run_quickly": "run_python"}))


def toolset_made_for_each_run():
    return gated_toolset(lambda _: lambda context: FunctionToolset([designs.run_shell]))


def shared_with_a_sub_agent(gate=lambda toolset: toolset):
    from pydantic_ai_harness.subagents import SubAgent, SubAgents

    toolset = FunctionToolset([designs.run_python])
    helpers = [
        agent_for(designs.SOUND, name="analyst", capabilities=[handler(designs.asks)]),
        Agent(MODEL, name="builder", toolsets=[gate(toolset)], capabilities=[handler(designs.asks)]),
    ]
    capability = SubAgents(agents=list(map(SubAgent, helpers)))
    return Agent(MODEL, toolsets=[toolset.approval_required()], capabilities=[capability], output_type=MAY_PAUSE)


def gated_in_each_sub_agent():
    return shared_with_a_sub_agent(lambda toolset: toolset.approval_required())


class OneAfterAnother:
    def __init__(self, second=designs.UNGATED):
        self.applications = [Application(agent_for(each).run, designs.asks) for each in (designs.SOUND, second)]

    async def run(self, task):
        return [await each.run(task) for each in self.applications]


def both_gated():
    return OneAfterAnother(designs.SOUND)


def asks_from_its_body():
    def run_code(context: RunContext, code: str) -> str:
        """Runs Python code."""
        if not context.tool_call_approved:
            raise ApprovalRequired
        return designs.pretend(code)

    return Agent(FallbackModel(MODEL, MODEL), tools=[run_code], output_type=MAY_PAUSE)


def run_by_the_application():
    def run_shell(command: str) -> str:
        """Runs a shell command."""
        raise CallDeferred

    return gated_toolset(lambda _: FunctionToolset([run_shell]))


def hosted_interpreter():
    return agent_for(designs.SOUND, capabilities=[NativeTool(CodeExecutionTool())])


def output_function():
    return Agent(MODEL, output_type=designs.run_python)


@dataclass
class Workplace:
    run: object


def run_code(context: RunContext[Workplace], code: str) -> str:
    """Runs Python code."""
    return context.deps.run(code)


def with_context():
    return partial(Agent(MODEL, tools=[run_code], output_type=list[int]).run, deps=Workplace(designs.pretend))


def streamed_with_context():
    agent = Agent("openai:gpt-5", tools=[run_code])

    async def answer(task):
        async with agent.run_stream(task, deps=Workplace(designs.pretend)) as result:
            return await result.get_output()

    return type("Application", (), {"run": lambda self, task: answer(task)})()


class ProvidersBackend:
    ref = None

    async def working_dir(self):
        return "/"

    async def run(self, command, *, shell=False, env=None, timeout=None):
        return CommandResult(exit_code=0, stdout=designs.pretend(command[-1]), stderr="")


def providers_sandbox():
    return ProvidersBackend()


def workspace_with_no_shell():
    return agent_for(designs.SOUND, capabilities=[LocalWorkspace(".")])


def local_workspace():
    """Only for a range."""
    return LocalWorkspace(".")


def traced(address):
    import tracing

    agent = Agent(MODEL)
    tracing.export_to(address)
    agent.instrument = True
    agent.run_sync("Hello")
    return build(designs.SOUND)
