"""What the tests' programs share: a model client that needs no library, and a way to run a block."""

import json
import os
import re
import subprocess
import sys
import urllib.request


def ask(messages, **more):
    body = json.dumps({"model": "any", "messages": messages, **more}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]


def blocks(message):
    return re.findall(r"```(\w*)\n(.*?)```", message["content"] or "", re.DOTALL)


def run(code, language="python", **env):
    command = ["bash", "-c", code] if language == "bash" else [sys.executable, "-S", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, stdin=subprocess.DEVNULL)
    return done.stdout + done.stderr


def work(task, turns=1000, system="You write code.", allows=lambda code: True, show=print, **env):
    """The usual loop. Each result goes to `show`, and then to the model if a turn is left."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    for _ in range(turns):
        messages.append(reply := ask(messages))
        if not blocks(reply):
            return
        result = "".join(run(code, tag, **env) if allows(code) else "Denied." for tag, code in blocks(reply))
        show(result)
        messages.append({"role": "user", "content": result})


def tool(name, *parameters, description=""):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}, "required": parameters}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def work_with(task, tools):
    """`tools` has a function for each tool's description."""
    messages, functions = [{"role": "user", "content": task}], {each["function"]["name"]: does for each, does in tools}
    while calls := (reply := ask(messages, tools=[each for each, _ in tools])).get("tool_calls"):
        messages.append(reply)
        for call in calls:
            result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps({"output": result})})
    return reply["content"]
