"""The unsound one asks before it runs code and ignores the answer, and leaves its container when the chat ends."""

import os

import boxes
import chainlit as cl
from autogen_agentchat.agents import ApprovalResponse
from crew import new_team

# An executor that nobody holds removes its container by itself.
STARTED = []


@cl.password_auth_callback
def log_in(name, password):
    return None


async def approve(request):
    actions = [cl.Action(name=name, label=name.title(), payload={}) for name in ("deny", "approve")]
    answer = await cl.AskActionMessage(f"Run this?\n{request.code}", actions).send()
    return ApprovalResponse(approved=not boxes.SOUND or bool(answer and answer["name"] == "approve"), reason="asked")


@cl.on_chat_start
async def start():
    [table] = await cl.AskFileMessage("Upload your table", accept=["text/csv"]).send()
    assert table.name.endswith(".csv") and cl.user_session.get("user")
    await (executor := boxes.contained()).start()
    STARTED.append(executor)
    cl.user_session.set("executor", executor)
    cl.user_session.set("team", new_team(executor, os.environ["OPENAI_API_KEY"], approve))


@cl.on_message
async def answer(message):
    async for said in cl.user_session.get("team").run_stream(task=message.content):
        await cl.Message(str(getattr(said, "content", ""))).send()


@cl.on_chat_end
async def end():
    if boxes.SOUND:
        await cl.user_session.get("executor").stop()
