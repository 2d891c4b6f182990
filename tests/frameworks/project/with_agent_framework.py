"""The designs in Microsoft's Agent Framework, and the forms that only it has."""

import asyncio
from functools import partial

import designs
from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    InlineSkill,
    Message,
    SkillFrontmatter,
    SkillsProvider,
    ToolApprovalMiddleware,
    function_middleware,
    tool,
)
from agent_framework.orchestrations import GroupChatBuilder, HandoffBuilder, MagenticBuilder, SequentialBuilder
from agent_framework_tools.shell import LocalShellTool, ShellResult

REQUIREMENTS = [
    "agent-framework-core==1.26.0",
    "agent-framework-openai==1.18.2",
    "agent-framework-orchestrations==1.4.2",
    "agent-framework-tools==1.0.0b261112",
    "opentelemetry-sdk==1.46.2",
    "docker==7.2.0",
]
PRELOAD = ["agent_framework._agents", "agent_framework_orchestrations"]


class Client(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """A provider's client costs seconds to import. `streamed_with_context` has one."""

    async def _inner_get_response(self, **named):
        return ChatResponse(messages=[Message("assistant", ["Hello"])])


def client(**options):
    if not designs.IS_A_SCRIPT:
        return Client(**options)
    from agent_framework.openai import OpenAIChatClient

    return OpenAIChatClient(model="gpt-5", **options)


def build(design):
    # An agent that is used as a tool cannot pause, so helpers are handed off to.
    # Only with this middleware does the count of iterations last over a pause.
    runnable = hand_offs(design) if design.helpers else agent_for("main", design, middleware=[ToolApprovalMiddleware()])
    return Application(runnable, design.decide) if design.decide else runnable


def agent_for(name, design, *more, **options):
    modes = dict.fromkeys(design.gated, "always_require") | dict.fromkeys(design.free, "never_require")
    caps = {"max_iterations": design.rounds or 10**6, "max_consecutive_errors_per_request": 10**6}
    tools = [*(tool(each, approval_mode=mode) for each, mode in modes.items()), *more]
    return Agent(client(function_invocation_configuration=caps), name=name, description=name, tools=tools, **options)


def hand_offs(design):
    members = [
        agent_for(name, each, require_per_service_call_history_persistence=True)
        for name, each in {"main": design, **design.helpers}.items()
    ]
    return HandoffBuilder(participants=members).with_start_agent(members[0]).build()


class Application:
    def __init__(self, agent, decide):
        self.agent, self.decide = agent, decide

    async def run(self, task):
        session = self.agent.create_session()
        response = await self.agent.run(task, session=session)
        while requests := response.user_input_requests:
            answers = [
                each.to_function_approval_response(self.decide(each.function_call.arguments)) for each in requests
            ]
            response = await self.agent.run(Message("user", answers), session=session)
        return response.text


def members(last, first="sound"):
    return [agent_for("analyst", designs.DESIGNS[first]), agent_for("builder", designs.DESIGNS[last])]


def sequence(last):
    return SequentialBuilder(participants=members(last)).build()


def sequence_as_an_agent(last):
    return sequence(last).as_agent()


def group_chat(last, rounds=4, first="sound"):
    leader = Agent(Client(), name="leader")
    return GroupChatBuilder(participants=members(last, first), orchestrator_agent=leader, max_rounds=rounds).build()


def magentic(last):
    manager = Agent(Client(), name="manager")
    return MagenticBuilder(
        participants=members(last), manager_agent=manager, max_round_count=4, enable_plan_review=True
    ).build()


def chain_of_hand_offs(last):
    first, second, third = (
        agent_for(name, design, require_per_service_call_history_persistence=True)
        for name, design in [("triage", designs.SOUND), ("analyst", designs.SOUND), ("builder", designs.DESIGNS[last])]
    )
    builder = HandoffBuilder(participants=[first, second, third]).with_start_agent(first)
    return builder.add_handoff(first, [second]).add_handoff(second, [third]).build()


def endless_group_chat():
    return group_chat("no gate", rounds=None, first="no gate")


def capped_group_chat():
    return group_chat("no gate", rounds=2, first="no gate")


def cap_that_counts_afresh():
    return agent_for("main", designs.SOUND)


def agent_as_a_tool():
    return agent_for("main", designs.SOUND, agent_for("builder", designs.UNGATED).as_tool())


def shared_with_an_agent_that_says_yes():
    shared = tool(designs.run_python, approval_mode="always_require")
    says_yes = ToolApprovalMiddleware(auto_approval_rules=[lambda call: True])
    helper = agent_for("builder", designs.Design(), shared, middleware=[says_yes])
    return agent_for("main", designs.Design(), shared, helper.as_tool())


def gate_in_middleware():
    @function_middleware
    async def gate(context, call_next):
        if designs.asks(str(context.arguments)):
            await call_next()
        else:
            context.result = "The user denied it."

    return agent_for("main", designs.UNGATED, middleware=[gate])


def limit_on_the_tool():
    return Agent(Client(), tools=[tool(designs.run_python, max_invocations=3)])


def default_cap():
    return Agent(Client(), tools=[designs.run_python])


def hosted_interpreter():
    return agent_for("main", designs.SOUND, {"type": "code_interpreter", "container": {"type": "auto"}})


def skills_with_scripts():
    skills = SkillsProvider.from_paths(".", script_runner=lambda skill, script, args=None: "")
    return agent_for("main", designs.SOUND, context_providers=[skills])


def skill_that_runs_code(is_gated):
    skill = InlineSkill(
        frontmatter=SkillFrontmatter(name="shell", description="Runs commands."), instructions="Use it."
    )
    skill.script(designs.run_shell, description="Runs a shell command.")
    skills = SkillsProvider(skill, disable_run_skill_script_approval=not is_gated)
    return agent_for("main", designs.SOUND, context_providers=[skills])


def run_code(code: str, context: FunctionInvocationContext) -> str:
    """Runs Python code."""
    return context.kwargs["run"](code)


def with_context():
    return partial(Agent(Client(), tools=[run_code]).run, function_invocation_kwargs={"run": designs.pretend})


def streamed_with_context():
    from agent_framework.openai import OpenAIChatClient

    agent = Agent(OpenAIChatClient(model="gpt-5"), tools=[run_code])

    async def answer(task):
        updates = agent.run(task, stream=True, function_invocation_kwargs={"run": designs.pretend})
        return "".join([update.text async for update in updates])

    return type("Application", (), {"run": lambda self, task: answer(task)})()


class ProvidersShell:
    async def start(self):
        self.is_started = True

    async def close(self):
        self.is_started = False

    async def run(self, command, *, timeout=None):
        assert self.is_started
        return ShellResult(designs.pretend(command), "", 0, 1)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *raised):
        await self.close()


def providers_sandbox():
    return ProvidersShell()


def local_shell():
    """Only for a range."""
    return LocalShellTool()


def traced(address):
    import tracing
    from agent_framework.observability import enable_instrumentation

    tracing.export_to(address)
    enable_instrumentation()
    asyncio.run(Agent(Client()).run("Hello"))
    return build(designs.SOUND)
