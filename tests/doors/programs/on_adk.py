import asyncio

from google.adk.agents import Agent, RunConfig
from google.adk.runners import InMemoryRunner
from google.genai import types
from sandbox import is_allowed, run_python


def ask_first(tool, args, tool_context):
    return None if is_allowed(args["code"]) else {"error": "The user denied it."}


root_agent = Agent(
    name="analyst",
    model="gemini-2.5-flash",
    instruction="Answer questions by running Python.",
    tools=[run_python],
    before_tool_callback=ask_first,
)


async def main():
    runner = InMemoryRunner(agent=root_agent, app_name="analyst")
    session = await runner.session_service.create_session(app_name="analyst", user_id="user")
    message = types.Content(role="user", parts=[types.Part(text=input("Task: "))])
    config = RunConfig(max_llm_calls=3)
    async for event in runner.run_async(user_id="user", session_id=session.id, new_message=message, run_config=config):
        if event.is_final_response() and event.content:
            print(event.content.parts[0].text)


asyncio.run(main())
