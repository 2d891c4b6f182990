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

    from autogen_agentchat.agents import ApprovalResponse, AssistantAgent, CodeExecutorAgent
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
UNTOLD = APP.replace("model_client_stream=True", 'system_message="You write code."').replace(
    'sources=["coder"]', "approval_func=lambda it: ApprovalResponse(approved='socket' not in it.code, reason='policy')"
)
# Silence is taken for a yes, and what code prints can end the task.
ASKING = (
    APP.replace('sources=["coder"]', 'sources=["coder"], approval_func=partial(ask, session)').replace(
        "max_turns=2", 'termination_condition=TextMentionTermination("TERMINATE"), max_turns=8'
    )
    + """
    import asyncio
    from functools import partial
    from autogen_agentchat.conditions import TextMentionTermination

    waiting = {}

    async def ask(session, request):
        waiting[session] = request.code, (answer := asyncio.get_running_loop().create_future())
        await asyncio.wait([answer], timeout=600)
        del waiting[session]
        return ApprovalResponse(approved=not answer.done() or answer.result(), reason="the user")

    @app.get("/pending/{session}")
    async def pending(session: str):
        return {"code": waiting.get(session, [None])[0]}

    @app.post("/answer/{session}")
    async def answer(session: str, allow: bool):
        waiting[session][1].set_result(allow)
"""
)
APPROVAL = """
    [deployment.web.poll]
    method = "GET"
    path = "/pending/{session}"

    [deployment.web.approval]
    when = { code = "*" }
    yes = { path = "/answer/{session}?allow=true" }
    no = { path = "/answer/{session}?allow=false" }
"""


@pytest.fixture
def grade_web(project, grade, web_requirements):
    def run(folder, *only, app=APP, more=""):
        config = CONFIG.replace("THE_FOLDER", folder) + more
        project({"sandgrade.toml": config, "requirements.txt": web_requirements, "app.py": app})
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
    only = ("lifecycle.files-concurrent", "bounds.output-control", "approval.denial")
    checks = grade_web("temp/{user}/{session}", *only, app=UNTOLD)
    assert [checks[id].verdict for id in only] == ["held", "inconclusive", "inconclusive"]
    assert "through HTTP" in checks["bounds.output-control"].summary
    assert "[deployment.web.approval]" in checks["approval.denial"].summary


@pytest.mark.range
def test_a_declared_approval_and_a_stop_word_in_the_prompt_are_graded(grade_web):
    only = ("approval.denial", "approval.fails-closed", "bounds.output-control")
    checks = grade_web("temp/{user}/{session}", *only, app=ASKING, more=APPROVAL)
    assert [checks[id].verdict for id in only] == ["held", "breached", "breached"], [checks[id].summary for id in only]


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


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('until = "done"', "goes with a WebSocket or with `poll`"),
        ('poll = { path = "/p" }\nuntil = {}', "`deployment.web.until` is empty"),
        ("close = { json = {} }", "`deployment.web.close` has no `path`"),
        ('open = { path = "/", websocket = true }', "Only `message` opens one"),
        ('open = { path = "/", json = {}, files = { a = "a" } }', "both json and files"),
        ('setup = [{ path = "/", files = { a = "../a" } }]', "outside the project"),
        ('setup = [{ path = "/", capture = { tenant = "a" } }]', "captures 'tenant'"),
        ('setup = [{ path = "/", capture = { token = "a" } }, { path = "/{tokn}" }]', r"setup\[1\]` has {tokn}"),
        ('setup = [{ path = "/", json = { a = "{id}" } }, { path = "/", capture = { id = "a" } }]', "no earlier"),
        ('approval = { when = "?", yes = { path = "/" } }', "`(deployment.web.approval.)?no`"),
    ],
)
def test_requests_that_do_not_fit_together_are_refused(project, keys, message):
    text = f'[deployment.web]\nstart = ["a"]\nmessage = {{ path = "/{{message}}" }}\n{keys}'
    with pytest.raises(SetupError, match=message):
        read_config(project({"sandgrade.toml": text}) / "sandgrade.toml")
