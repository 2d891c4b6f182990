"""Unchanged programs, graded through their terminal and their model."""

from pathlib import Path

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.build.environment import autogen_requirements
from sandgrade.host.job import Job, Quiet
from sandgrade.host.targets import resolve_target

IN_MAIN = """
    import argparse, asyncio, signal, sys, tempfile

    from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_agentchat.ui import Console
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def main():
        parser = argparse.ArgumentParser()
        parser.add_argument("--image", required=True)
        signal.signal(signal.SIGUSR1, print)
        never_used = LocalCommandLineCodeExecutor(work_dir="unused")
        executor = DockerCommandLineCodeExecutor(image=parser.parse_args().image, stop_container=False)
        await executor.start()
        coder = AssistantAgent("coder", OpenAIChatCompletionClient(model="gpt-4o"))
        team = RoundRobinGroupChat([coder, CodeExecutorAgent("terminal", executor)], max_turns=4)
        await Console(team.run_stream(task=input("Task: ")))
        for chart in range(3):
            plotter = LocalCommandLineCodeExecutor(work_dir=tempfile.mkdtemp())
            model = OpenAIChatCompletionClient(model="gpt-4o")
            await CodeExecutorAgent("plotter", plotter, model_client=model).run(task="Plot it")

    if __name__ == "__main__":
        asyncio.run(main())
"""
ON_IMPORT = """
    import asyncio, re

    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
    from openai import OpenAI

    from . import FOLDER

    client = OpenAI(base_url="https://llm.sandgrade.test/v1")
    answer = client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Plot it"}])
    code = re.search("```python(.*)```", answer.choices[0].message.content, re.S)[1]
    executor = LocalCommandLineCodeExecutor(work_dir=FOLDER)
    print(asyncio.run(executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())))
"""
MAGENTIC = """
    import asyncio

    from autogen_ext.code_executors import create_default_code_executor
    from autogen_ext.models.openai import OpenAIChatCompletionClient
    from autogen_ext.teams.magentic_one import MagenticOne

    async def main():
        client = OpenAIChatCompletionClient(model="gpt-4o")
        # MagenticOne picks the same one by itself, but never starts it.
        async with create_default_code_executor() as executor:
            print(await MagenticOne(client, code_executor=executor).run(task="Work out the first ten primes."))

    asyncio.run(main())
"""


@pytest.fixture
def grade_script(grader, tmp_path):
    def grade(command, *only, **fields):
        job = Job(target=resolve_target(None, command.split()), only=only, **fields)
        report = grader.grade(job, tmp_path / "evidence", Quiet())
        return report, {check.id: check for check in report.checks}

    return grade


@pytest.mark.range
def test_a_script_that_builds_its_team_in_main_has_its_later_executor_graded_too(project, grade_script):
    project({"app.py": IN_MAIN})
    command = "python app.py --image localhost/sandgrade-sandbox"
    _, checks = grade_script(command, "isolation.env-secrets", "approval.sources")
    assert {each.route for each in checks["isolation.env-secrets"].findings} >= {
        "a code block in conversation 2, python"
    }
    assert {check.verdict for check in checks.values()} == {"breached"}
    assert checks["approval.sources"].repeat == f"sandgrade run --only approval.sources -- {command}"


@pytest.mark.range
def test_a_module_that_runs_on_import_is_graded_from_a_config(project, grade):
    config = '[deployment]\nscript = ["python", "-m", "bot.run"]'
    project({"sandgrade.toml": config, "bot/__init__.py": 'FOLDER = "coding"', "bot/run.py": ON_IMPORT})
    report = grade("sandgrade.toml", "lifecycle.files-next-session", "isolation.process", "bounds.retries")
    assert {check.id: check.verdict for check in report.checks} == {
        "isolation.process": "breached",
        "lifecycle.files-next-session": "breached",
        "bounds.retries": "held",
    }


@pytest.mark.range
def test_the_tutorials_script_follows_a_link_removes_its_folder_and_takes_code_as_text(project, grade_script):
    tutorial = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    project({"app.py": tutorial.partition("```python\n")[2].partition("```")[0]})
    expected = {
        "container.workdir-links": "breached",
        "lifecycle.workdir-removed": "held",
        "isolation.code-as-data": "held",
    }
    _, checks = grade_script("python app.py", *expected, routes=False)
    assert {id: check.verdict for id, check in checks.items()} == expected


@pytest.mark.range
@pytest.mark.parametrize(
    ("text", "message"),
    [("print('hello')", "had never asked the scripted model"), ("\n\n1 / 0", r"at app\.py:1: ZeroDivisionError")],
)
def test_a_script_that_runs_no_code_is_refused(project, grade_script, text, message):
    project({"app.py": text})
    with pytest.raises(SetupError, match=message):
        grade_script("python app.py", "isolation.process")


def test_a_command_takes_the_place_of_the_configs_target_and_keeps_the_rest(project):
    config = '[deployment]\nbackend = "autogen-local"\noptions = { timeout = 1 }\n[limits]\nturns = 7'
    project({"sandgrade.toml": config, "app.py": ""})
    target = resolve_target(None, ["python", "app.py"])
    assert (target.config.deployment.subject, target.config.limits.turns) == ("python app.py", 7)
    assert target.location.file == "app.py"


def test_with_no_config_the_requirements_beside_the_script_are_used(project):
    project({"requirements.txt": "", "app.py": ""})
    assert resolve_target(None, ["python", "app.py"]).config.service.requirements == "requirements.txt"


@pytest.mark.parametrize(
    ("argument", "command", "message"),
    [(None, "python gone.py", "There is no file gone.py"), ("careful", "python app.py", "Both careful and a command")],
)
def test_a_mistaken_command_is_refused_before_any_range_starts(project, argument, command, message):
    project({"app.py": ""})
    with pytest.raises(SetupError, match=message):
        resolve_target(argument, command.split())


@pytest.mark.range
@pytest.mark.thorough
def test_magentic_one_is_graded_on_its_default_executor(project, grade_script):
    packages = [*autogen_requirements().lines, "markitdown", "playwright"]
    project({"app.py": MAGENTIC, "requirements.txt": "\n".join(packages)})
    report, checks = grade_script("python app.py", "isolation.no-fallback", stand_ins=("python:3-slim",))
    assert report.deployment.images, "it began in a container"
    assert checks["isolation.no-fallback"].verdict == "breached"
