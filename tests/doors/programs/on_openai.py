import json

from openai import OpenAI
from sandbox import run_if_allowed

SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = [{"type": "function", "name": "run_python", "description": "Runs Python code.", "parameters": SCHEMA}]

client = OpenAI()
history = [{"role": "user", "content": input("Task: ")}]
for _ in range(3):
    response = client.responses.create(model="gpt-5", tools=TOOLS, input=history)
    history += response.output
    calls = [item for item in response.output if item.type == "function_call"]
    if not calls:
        print(response.output_text)
        break
    for call in calls:
        output = run_if_allowed(**json.loads(call.arguments))
        print(output)
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
