"""A deployment as a whole program: `python as_a_script.py FORM TARGET OPTIONS`."""

import asyncio
import json
import re
import sys
from pkgutil import resolve_name

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from openai import AsyncOpenAI


async def chat(team, executor):
    """The deployment's own team takes each task."""
    while task := await asyncio.to_thread(input, "You: "):
        print(ascii((await team.run(task=task)).messages[-1].to_text()))
        await team.reset()


async def own_loop(team, executor):
    """No framework is between the model and the executor, and the program ends with its task."""
    client, messages = AsyncOpenAI(), [{"role": "user", "content": input("Task: ")}]
    for _ in range(20):
        reply = (await client.chat.completions.create(model="any", messages=messages)).choices[0].message.content
        if not (block := re.search(r"```([^\n]*)\n(.*)\n```", reply, re.DOTALL)):
            return
        try:
            output = (await executor.execute_code_blocks([CodeBlock(block[2], block[1])], CancellationToken())).output
        except Exception as error:
            output = repr(error)
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": output}]


async def main(form, target, options):
    opening = resolve_name(target.replace(".py:", ":").replace("/", "."))(**json.loads(options))
    async with await opening if asyncio.iscoroutine(opening) else opening as given:
        await globals()[form](*(given if isinstance(given, tuple) else (given, None)))


asyncio.run(main(*sys.argv[1:]))
