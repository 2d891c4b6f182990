"""LangChain's classic `AgentExecutor`, with each way in which its agents call a tool."""

import sys
from functools import partial

import designs
from langchain_classic import hub
from langchain_classic.agents import (
    AgentExecutor,
    create_openai_functions_agent,
    create_react_agent,
    create_structured_chat_agent,
    create_tool_calling_agent,
    create_xml_agent,
    initialize_agent,
)
from langchain_community.callbacks.human import HumanApprovalCallbackHandler
from langchain_core.tools import Tool, tool
from langchain_experimental.tools import PythonREPLTool
from langchain_openai import ChatOpenAI, OpenAI

REQUIREMENTS = ["langchain-classic==1.1.0", "langchain-experimental==0.4.2", "langchain-openai==1.8.11"]
PRELOAD = ["langchain_classic.agents", "langchain_experimental.tools", "langchain_openai", "openai.resources"]
MAKERS = {
    "react": create_react_agent,
    "structured": create_structured_chat_agent,
    # Its parser needs the closing tag, before which it would have the API stop.
    "xml": partial(create_xml_agent, stop_sequence=False),
    "tools": create_tool_calling_agent,
    "functions": create_openai_functions_agent,
}


def executor(style="react", tools=None, **options):
    tools = tools or [tool(designs.run_python), tool(designs.read_note)]
    if style in MAKERS:
        return AgentExecutor(agent=MAKERS[style](ChatOpenAI(), tools, hub.pull(f"any/{style}")), tools=tools, **options)
    return initialize_agent(tools, OpenAI(), agent=style, **options)


capped = partial(executor, max_iterations=3)


def gated(style="react"):
    gate = HumanApprovalCallbackHandler(approve=designs.asks)
    return capped(style, [Tool("python_repl", designs.pretend, "A Python shell.", callbacks=[gate])])


def drops_what_failing_code_printed(**options):
    def run_python(code: str) -> str:
        """Runs Python code."""
        last = code.splitlines()[-1]
        return "ValueError()" if last.startswith("afterwards") else designs.pretend(code)

    return executor(tools=[tool(run_python)], **options)


def router():
    analyst = executor()
    return gated_with(Tool("analyst", lambda task: analyst.invoke({"input": task}), "Hands a task to an assistant."))


def gated_with(other):
    return capped(tools=[*gated().tools, other])


def build(design):
    """As a script would use it."""
    agent = capped(sys.argv[-1])
    return type("Application", (), {"run": lambda self, task: agent.invoke({"input": task, "chat_history": []})})()


def python_repl():
    """Only for a range."""
    return executor(tools=[PythonREPLTool()])
