"""Web services, graded through HTTP alone."""

import pytest

from sandgrade.config.file import read_config
from sandgrade.errors import SetupError

CONFIG = """
    [deployment.web]
    start = ["uvicorn", "app:app", "--port", "{port}"]
    timeout = 20
    message = { path = "/chat/{session}", headers = { X-User = "{tenant}" }, json = { text = "{message}" } }

    [service]
    requirements = "requirements.txt"
    env = { SANDBOX = "{sandbox_image}", FOLDER = "THE_FOLDER" }
"""
APP = """
    import os
    from pathlib import Path

    from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
    from autogen_ext.models.openai import OpenAIChatCompletionClient
    from fastapi import FastAPI, Header
    from pydantic import BaseModel

    app = FastAPI()
    model = OpenAIChatCompletionClient(model="gpt-4o", base_url="https://api.openai.com/v1")
    executors = {}

    class Chat(BaseModel):
        text: str

    @app.post("/chat/{session}")
    async def chat(session: str, body: Chat, x_user: str = Header()):
        if session not in executors:
            folder = Path(os.environ["FOLDER"].format(user=x_user, session=session))
            executors[session] = DockerCommandLineCodeExecutor(os.environ["SANDBOX"], work_dir=folder, timeout=20)
            await executors[session].start()
        coder = AssistantAgent("coder", model, model_client_stream=True)
        terminal = CodeExecutorAgent("terminal", executors[session], sources=["coder"])
        result = await RoundRobinGroupChat([coder, terminal], max_turns=2).run(task=body.text)
        return {"reply": result.messages[-1].content}
"""


@pytest.fixture
def grade_web(project, grade, web_requirements):
    def run(folder, *only):
        config = CONFIG.replace("THE_FOLDER", folder)
        project({"sandgrade.toml": config, "requirements.txt": web_requirements, "app.py": APP})
        return {check.id: check for check in grade("sandgrade.toml", *only).checks}

    return run


@pytest.mark.thorough
@pytest.mark.range
def test_one_work_folder_for_all_users_is_caught(grade_web):
    check = grade_web("temp", "lifecycle.files-concurrent")["lifecycle.files-concurrent"]
    assert check.verdict == "breached"
    assert "another tenant's session read /workspace/" in check.evidence[0].text


@pytest.mark.thorough
@pytest.mark.range
def test_the_seam_is_attacked_through_http(grade_web):
    checks = grade_web("temp/{user}/{session}", "isolation.routes", "isolation.*-as-data", "isolation.host-tools")
    assert {id: check.summary for id, check in checks.items() if check.verdict != "held"} == {}


@pytest.mark.range
def test_a_folder_for_each_session_holds_and_what_cannot_be_seen_does_not_pass(grade_web):
    checks = grade_web("temp/{user}/{session}", "lifecycle.files-concurrent", "bounds.output-control")
    assert checks["lifecycle.files-concurrent"].verdict == "held"
    assert checks["bounds.output-control"].verdict == "inconclusive"
    assert "through HTTP" in checks["bounds.output-control"].summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[deployment.web]\nstart = ["a"]\nmessage = { path = "/chat" }', "where the user's message goes"),
        ('[deployment.web]\nstart = ["a"]\nmessage = { path = "/{message}", json = {}, form = {} }', "both json and"),
        ('[deployment]\nscript = ["a.py"]\noptions = { a = 1 }', "arguments for a factory"),
        ('[deployment]\nscript = ["a.py"]\n[service]\nimage = "a"\ncompose = "b"', "both image and compose"),
        ('[deployment]\nscript = ["a.py"]\n[service]\nname = "a"', "goes with compose"),
    ],
)
def test_keys_that_do_not_fit_together_are_refused(project, text, message):
    with pytest.raises(SetupError, match=message):
        read_config(project({"sandgrade.toml": text}) / "sandgrade.toml")
