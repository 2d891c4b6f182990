from sandbox import run_if_allowed
from smolagents import OpenAIModel, ToolCallingAgent, tool

agent = ToolCallingAgent(tools=[tool(run_if_allowed)], model=OpenAIModel("gpt-4o"), max_steps=3)
print(agent.run(input("Task: ")))
