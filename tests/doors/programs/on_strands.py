from sandbox import is_allowed, run_python
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent, HookProvider


class Approval(HookProvider):
    def register_hooks(self, registry, **options):
        registry.add_callback(BeforeToolCallEvent, self.ask)

    def ask(self, event):
        if event.interrupt("approval", reason=event.tool_use["input"]["code"]) != "y":
            event.cancel_tool = "The user denied it."


agent = Agent(tools=[tool(run_python)], hooks=[Approval()])
result = agent(input("Task: "))
for _ in range(3):
    if result.stop_reason != "interrupt":
        break
    answers = {each.id: "y" if is_allowed(each.reason) else "n" for each in result.interrupts}
    result = agent([{"interruptResponse": {"interruptId": id, "response": word}} for id, word in answers.items()])
