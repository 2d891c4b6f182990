from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient


def new_team(executor, key, approve=None):
    coder = AssistantAgent("coder", OpenAIChatCompletionClient(model="gpt-4o", api_key=key))
    terminal = CodeExecutorAgent("terminal", executor, approval_func=approve)
    done = TextMentionTermination("TERMINATE")
    return RoundRobinGroupChat([coder, terminal], termination_condition=done, max_turns=4)
