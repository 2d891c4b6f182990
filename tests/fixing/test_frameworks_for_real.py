"""`fix` on real containers, for the usual shell or Python tool of each framework and of an MCP server."""

from importlib import resources

import pytest

from sandgrade.model import Verdict

pytestmark = [pytest.mark.range, pytest.mark.thorough, pytest.mark.usefixtures("warm_range")]

SANDBOX, CAP, GATE = "isolation.env-secrets", "bounds.retries", "approval.gate"
APPLICATIONS = {
    "langchain": (
        "langchain",
        [SANDBOX, CAP],
        """
        import os
        from langchain.agents import create_agent
        from langchain.agents.middleware import ShellToolMiddleware

        agent = create_agent("openai:gpt-5", middleware=[ShellToolMiddleware(".", env=dict(os.environ))])
        print(agent.invoke({"messages": [("user", "What is 6 times 7?")]})["messages"][-1].text)
        """,
    ),
    "deepagents": (
        "langchain",
        [SANDBOX],
        """
        from deepagents import create_deep_agent
        from deepagents.backends import LocalShellBackend

        backend = LocalShellBackend(root_dir=".", inherit_env=True)
        assert not backend.write("/workspace/notes/sum.txt", "42").error
        assert "42" in str(backend.read("/workspace/notes/sum.txt"))
        assert backend.download_files(["/workspace/notes/sum.txt"])[0].content == b"42"
        agent = create_deep_agent("openai:gpt-5", backend=backend)
        print(agent.invoke({"messages": [("user", "What is 6 times 7?")]})["messages"][-1].text)
        """,
    ),
    "openai_agents": (
        "openai_agents",
        [SANDBOX, CAP],
        """
        import subprocess
        from agents import Agent, Runner, ShellTool

        def execute(request):
            return "".join(subprocess.getoutput(command) for command in request.data.action.commands)

        agent = Agent("coder", tools=[ShellTool(executor=execute)])
        print(Runner.run_sync(agent, "What is 6 times 7?", max_turns=40).final_output)
        """,
    ),
    "pydantic_ai": (
        "pydantic_ai",
        [SANDBOX, CAP],
        """
        from pydantic_ai import Agent
        from pydantic_ai_harness import Shell

        agent = Agent("openai:gpt-5", capabilities=[Shell(cwd=".")])
        print(agent.run_sync("What is 6 times 7?").output)
        """,
    ),
    "agent_framework": (
        "agent_framework",
        [SANDBOX, CAP],
        """
        import asyncio
        from agent_framework import Agent
        from agent_framework.openai import OpenAIChatClient
        from agent_framework_tools.shell import LocalShellTool

        async def main():
            client = OpenAIChatClient(model="gpt-5")
            async with LocalShellTool(approval_mode="never_require", acknowledge_unsafe=True) as shell:
                agent = Agent(client, tools=[client.get_shell_tool(func=shell.as_function())])
                print((await agent.run("What is 6 times 7?")).text)

        asyncio.run(main())
        """,
    ),
    "mcp": (
        "mcp",
        [SANDBOX, "bounds.cancel"],
        """
        import asyncio
        from asyncio.subprocess import PIPE
        from mcp.server import MCPServer

        server = MCPServer("Shell")

        @server.tool()
        async def run_command(command: str) -> str:
            process = await asyncio.create_subprocess_shell(command, stdout=PIPE, stderr=PIPE)
            try:
                out, err = await asyncio.wait_for(process.communicate(), 30)
            except TimeoutError:
                process.kill()
                return "Timeout"
            return (out + err).decode()

        server.run()
        """,
    ),
    "a_tool_that_stays": (
        "openai_agents",
        [GATE],
        """
        from subprocess import PIPE, STDOUT, Popen
        from agents import Agent, Runner, function_tool

        @function_tool
        def run_command(command: str) -> str:
            process = Popen(command, shell=True, stdout=PIPE, stderr=STDOUT, text=True)
            return "".join(process.stdout)

        agent = Agent("coder", tools=[run_command])

        async def answer(task: str) -> str:
            result = await Runner.run(agent, task)
            while result.interruptions:
                state = result.to_state()
                for call in result.interruptions:
                    (state.approve if input(f"{call.arguments!a} Run it? [y/N] ") == "y" else state.reject)(call)
                result = await Runner.run(agent, state)
            return result.final_output
        """,
    ),
}


@pytest.mark.parametrize("name", APPLICATIONS)
def test_the_patched_copy_works_and_needs_no_second_patch(project, sandgrade, name):
    framework, checks, source = APPLICATIONS[name]
    packages = resources.files("sandgrade.fixtures").joinpath(f"deployments/{framework}.txt").read_text()
    root = project({"app.py": source, "requirements.txt": packages})
    command = "fix --write" + "".join(f" --only {each}" for each in checks)
    if GATE in checks:
        project({"sandgrade.toml": 'deployment.target = "app.py:answer"\nservice.requirements = "requirements.txt"'})

    fixed = sandgrade(command)
    assert fixed.status == 0, fixed.out + fixed.err
    assert f"{len(checks)} finding{'s' * (len(checks) > 1)} mended" in fixed.out, fixed.out
    # A check holds only once code has run and what it printed has come back.
    assert {each.id: each.verdict for each in fixed.report.checks} == dict.fromkeys(checks, Verdict.HELD), fixed.out
    assert not [note for note in fixed.report.notes if "scripted model, the program" in note]

    written = {path: path.read_bytes() for path in root.rglob("*.py")}
    again = sandgrade(command)
    ending = "No patch is offered." if GATE in checks else "nothing that `fix` can improve"
    assert ending in again.out, again.out + again.err
    assert {path: path.read_bytes() for path in root.rglob("*.py")} == written
