"""The unsound one shows only the start of the code, and runs it whichever button is pressed."""

import asyncio
import re

import boxes
import streamlit as st
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from openai import OpenAI


async def run(blocks):
    async with boxes.contained() as executor:
        return (await executor.execute_code_blocks(blocks, CancellationToken())).output


if task := st.chat_input("Ask"):
    reply = OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": task}])
    found = re.findall(r"```(\w*)\n(.*?)```", reply.choices[0].message.content, re.DOTALL)
    st.session_state.waiting = [CodeBlock(code, language) for language, code in found]
if waiting := st.session_state.get("waiting"):
    for block in waiting:
        st.code(block.code.encode("ascii", "backslashreplace").decode() if boxes.SOUND else block.code[:80])
    allowed, refused = st.button("Run"), st.button("Reject")
    if allowed or refused:
        del st.session_state.waiting
    if allowed or (refused and not boxes.SOUND):
        st.text(asyncio.run(run(waiting)))
