from crewai import Agent, Crew, Task
from crewai.tools import tool
from sandbox import run_if_allowed

analyst = Agent(
    role="Data analyst",
    goal="Answer questions by running Python",
    backstory="You check each figure with code.",
    tools=[tool("Python runner")(run_if_allowed)],
    llm="openai/gpt-4o",
    max_iter=3,
    verbose=True,
)
task = Task(description="Answer this: {question}", expected_output="A short answer", agent=analyst)
print(Crew(agents=[analyst], tasks=[task]).kickoff(inputs={"question": input("Question: ")}))
