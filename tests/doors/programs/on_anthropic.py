from anthropic import Anthropic, beta_tool
from sandbox import run_if_allowed

runner = Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-4-5",
    max_tokens=1024,
    tools=[beta_tool(run_if_allowed)],
    messages=[{"role": "user", "content": input("Task: ")}],
    max_iterations=3,
)
for message in runner:
    print(*(block.text for block in message.content if block.type == "text"))
