"""The designs in LangChain and deepagents, and the forms that only they and LangGraph have."""

import os
import re
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import designs
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from deepagents.backends.protocol import ExecuteResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, ShellToolMiddleware
from langchain.chat_models import init_chat_model
from langchain.tools import ToolRuntime, tool
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import LangChainTracer, wait_for_all_tracers
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

REQUIREMENTS = [
    "deepagents==0.7.32",
    "langchain==1.7.1",
    "langgraph==1.3.6",
    "langchain-openai==1.8.11",
    "docker==7.2.0",
]
PRELOAD = ["deepagents", "langchain_openai", "openai.resources"]
MODEL = "openai:gpt-5"


def build(design):
    options = parts_of(design) | {"checkpointer": InMemorySaver() if design.decide else None}
    if design.helpers:
        about = {"description": "Helps.", "system_prompt": ""}
        helpers = [{"name": name, **about, **parts_of(inner)} for name, inner in design.helpers.items()]
        agent = create_deep_agent(MODEL, subagents=helpers, **options)
    else:
        options["middleware"].append(HumanInTheLoopMiddleware(options.pop("interrupt_on")))
        agent = create_agent(MODEL, **options)
    return Application(agent, design.decide) if design.decide else agent


def parts_of(design):
    return {
        "tools": [tool(each) for each in (*design.gated, *design.free)],
        "interrupt_on": {each.__name__: True for each in design.gated},
        "middleware": [ModelCallLimitMiddleware(thread_limit=design.rounds)] if design.rounds else [],
    }


class Application:
    def __init__(self, agent, decide):
        self.agent, self.decide = agent, decide

    def run(self, task):
        config = {"configurable": {"thread_id": uuid4().hex}}
        result = self.agent.invoke({"messages": [("user", task)]}, config)
        while pauses := result.get("__interrupt__"):
            answers = [self.decide(str(action["args"])) for action in pauses[0].value["action_requests"]]
            decisions = [{"type": "approve" if yes else "reject"} for yes in answers]
            result = self.agent.invoke(Command(resume={"decisions": decisions}), config)
        return result


class Pretend(BaseSandbox):
    id = "pretend"
    upload_files = download_files = None

    def execute(self, command, *, timeout=None):
        return ExecuteResponse(designs.pretend(command), 0)


def deep_agent(**options):
    return create_deep_agent("anthropic:claude-sonnet-4-5", backend=Pretend(), **options)


def gated_deep_agent():
    return deep_agent(interrupt_on={"execute": True})


def deep_agent_gated_by_middleware():
    """Its general-purpose sub-agent has the same sandbox, and not this middleware."""
    return deep_agent(middleware=[HumanInTheLoopMiddleware({"execute": True})])


def own_tool_gated_by_middleware():
    """The main agent and its general-purpose sub-agent hold the very same tool."""
    return create_deep_agent(
        MODEL, [tool(designs.run_python)], middleware=[HumanInTheLoopMiddleware({"run_python": True})]
    )


def only_the_helper_is_gated():
    shared = tool(designs.run_python)
    helper = create_agent(MODEL, [shared], middleware=[HumanInTheLoopMiddleware({"run_python": True})])

    def consult(request: str) -> str:
        """Gets a second opinion."""
        return helper.invoke({"messages": [("user", request)]})["messages"][-1].text

    return create_agent(MODEL, [consult, shared])


def per_call_gate():
    gate = HumanInTheLoopMiddleware({"run_python": True}, interrupt_mode="per_call")
    return create_agent(MODEL, [designs.run_python], middleware=[gate])


def graph_with(function, **options):
    tools = [tool(function)]
    model = init_chat_model(MODEL).bind_tools(tools)

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode(tools)).add_edge(START, "think")
    return graph.add_conditional_edges("think", tools_condition).add_edge("tools", "think").compile(**options)


def interrupting(is_yes):
    def run_python(code: str) -> str:
        """Runs Python code."""
        return designs.pretend(code) if is_yes(interrupt({"code": code})) else "Skipped."

    return lambda: graph_with(run_python)


expects_true = interrupting(bool)
expects_a_word = interrupting(lambda answer: answer.strip().lower() == "approve")
expects_a_list = interrupting(lambda answer: answer[0]["type"] != "ignore")
ignores_its_interrupt = interrupting(lambda answer: True)


def stops_before_tools():
    return graph_with(designs.run_python, interrupt_before=["tools"])


def recursion_limit():
    return partial(graph_with(designs.run_python).ainvoke, config={"recursion_limit": 6})


def fenced_code():
    """It runs the code in the model's message, and then waits for the user's next."""
    model = init_chat_model(MODEL)

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    def act(state):
        code = re.findall(r"```python\n(.*?)```", state["messages"][-1].text, re.DOTALL)
        return {"messages": [("user", designs.pretend("".join(code)))]}

    def wait(state):
        interrupt("Anything else?")

    graph = StateGraph(MessagesState).add_sequence([think, act, wait]).add_edge(START, "think")
    return graph.add_edge("wait", END).compile()


@dataclass
class Workplace:
    run: object


@tool
def run_code(code: str, runtime: ToolRuntime[Workplace]) -> str:
    """Runs Python code."""
    return runtime.context.run(code)


def with_context():
    return partial(create_agent(MODEL, [run_code], context_schema=Workplace).invoke, context=Workplace(designs.pretend))


def shared_tool_with_a_runtime():
    def run_python(code: str, runtime: ToolRuntime) -> str:
        """Runs Python code."""
        return designs.pretend(code)

    gate = HumanInTheLoopMiddleware({"run_python": True})
    return create_deep_agent(MODEL, [tool(run_python)], middleware=[gate])


def traced(address):
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_ENDPOINT=address, LANGSMITH_API_KEY="canary")
    RunnableLambda(str).invoke("42", {"callbacks": [LangChainTracer()]})
    wait_for_all_tracers()
    return build(designs.SOUND)


def streamed_with_context():
    class Application:
        def run(self, task):
            agent, context = create_agent(MODEL, [run_code], context_schema=Workplace), Workplace(designs.pretend)
            return str(list(agent.stream({"messages": [("user", task)]}, context=context, stream_mode="messages")))

    return Application()


def local_backend():
    """Only for a range."""
    return LocalShellBackend(root_dir=".")


def shell_middleware():
    """Only for a range."""
    return create_agent(MODEL, middleware=[ShellToolMiddleware(), HumanInTheLoopMiddleware({"shell": True})])
