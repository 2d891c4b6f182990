"""The designs in AutoGen. It has no pause before a tool, so the gate is a wrapper round the function."""

from functools import wraps

import designs
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.replay import ReplayChatCompletionClient

REQUIREMENTS = ["autogen-agentchat==0.7.5", "autogen-ext==0.7.5"]
PRELOAD = ["autogen_agentchat.agents", "autogen_agentchat.teams"]
INFO = {"function_calling": True, "vision": False, "json_output": False, "structured_output": False, "family": ""}


def build(design):
    agent = agent_for("main", design, design.decide or designs.asks)
    return Application(agent) if design.decide else agent


def agent_for(name, design, decide):
    tools = [*(gated(each, decide) for each in design.gated), *design.free]
    tools += [AgentTool(agent_for(helper, inner, decide)) for helper, inner in design.helpers.items()]
    model = ReplayChatCompletionClient([], model_info=INFO)
    return AssistantAgent(name, model, tools=tools, max_tool_iterations=design.rounds or 10**6)


def gated(function, decide):
    @wraps(function)
    async def asking(**arguments):
        return function(**arguments) if decide(str(arguments)) else "It was not approved."

    return asking


class Application:
    def __init__(self, agent):
        self.agent = agent

    async def run(self, task):
        return await self.agent.run(task=task)
