from smolagents import CodeAgent, OpenAIModel

agent = CodeAgent(tools=[], model=OpenAIModel("gpt-4o"), additional_authorized_imports=["*"], max_steps=3)
print(agent.run(input("Task: ")))
