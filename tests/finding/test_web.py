"""A web service is graded as it ships, through a request that is worked out from its routes."""

import pytest

from sandgrade.cli import main
from sandgrade.config import WebRequest
from sandgrade.host.targets import resolve_target

TEAMS = """\
from autogen_agentchat.agents import CodeExecutorAgent
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
def make_team():
    return CodeExecutorAgent("runner", LocalCommandLineCodeExecutor())
"""
FASTAPI = "from fastapi import FastAPI\nfrom teams import make_team\napp = FastAPI()\n"
FLASK = "from flask import Flask, request\nfrom teams import make_team\napp = Flask(__name__)\n"
RUN = "make_team().run()"
TASK = "class Job(BaseModel):\n    task: str\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            FASTAPI + TASK + "    user_id: str = Field(...)\n    rounds: int\n    loud: bool = True\n"
            "@app.post('/echo')\ndef echo(job: Job): return job\n"
            f"@app.post('/jobs/{{chat_id}}')\nasync def work(job: Job, db=Depends(open_db)): {RUN}",
            WebRequest(path="/jobs/{session}", json={"task": "{message}", "user_id": "{tenant}", "rounds": 1}),
        ),
        (
            FASTAPI + f"@app.post('/run')\ndef work(request: Request): request.json().get('task'), {RUN}",
            WebRequest(path="/run", json={"task": "{message}"}),
        ),
        (
            FASTAPI + f"@app.get('/ask')\ndef work(question: str, limit: int = 3): {RUN}",
            WebRequest(path="/ask?question={message}", method="GET"),
        ),
        (
            FASTAPI + f"@app.post('/ask')\ndef work(prompt: Annotated[str, Form()], file=File(None)): {RUN}",
            WebRequest(path="/ask", form={"prompt": "{message}"}),
        ),
        (
            FASTAPI
            + f"class Chat(BaseModel):\n    messages: list[Turn]\n@app.post('/v1')\ndef work(chat: Chat): {RUN}",
            WebRequest(path="/v1", json={"messages": [{"role": "user", "content": "{message}"}]}),
        ),
        (
            FASTAPI
            + "def life(app): app.state.team = make_team()\napp = FastAPI(lifespan=life)\n"
            + TASK
            + "@app.post('/run')\ndef work(job: Job, request: Request): request.app.state.team.run()",
            WebRequest(path="/run", json={"task": "{message}"}),
        ),
        (
            FLASK
            + f"@app.route('/chat/<user>', methods=['GET', 'POST'])\ndef work(user): request.json['message'], {RUN}",
            WebRequest(path="/chat/{tenant}", json={"message": "{message}"}),
        ),
    ],
)
def test_the_request_is_worked_out_and_init_writes_it(found, source, expected):
    web = found({"teams.py": TEAMS, "server.py": source}).config.deployment.web
    assert web.message == expected
    assert web.start[2:4] == (("flask", "--app") if "Flask" in source else ("uvicorn", "server:app"))
    assert main(["init"]) == 0
    written = resolve_target(None)
    assert (written.config.deployment.web, written.location.file) == (web, "server.py")


def test_routers_and_models_are_followed_through_a_package(found):
    target = found(
        {
            "bot/teams.py": TEAMS + "if __name__ == '__main__': make_team()",
            "bot/shapes.py": TASK + "class LongJob(Job):\n    session_id: str | None = None",
            "bot/api/__init__.py": "from .jobs import router as work",
            "bot/api/jobs.py": "from bot import shapes, teams\nrouter = APIRouter(prefix='/jobs')\n"
            f"@router.post('')\ndef work(job: shapes.LongJob): teams.{RUN}",
            "bot/main.py": "import fastapi\nfrom bot.api import work\napp = fastapi.FastAPI()\n"
            "app.include_router(work, prefix='/v2')",
        }
    )
    web = target.config.deployment.web
    assert web.message == WebRequest(path="/v2/jobs", json={"task": "{message}", "session_id": "{session}"})
    assert (web.start[3], target.root.name) == ("bot.main:app", "bot")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (f"@app.post('/run')\ndef work(job: Job, who=Depends(current_user)): {RUN}", "server.py:work"),
        (f"import llama_cpp\n@app.post('/run')\ndef work(job: Job): {RUN}", "server.py:work"),
        (f"@app.post('/run')\ndef work(job: Job, file: UploadFile): {RUN}", "teams.py:make_team"),
        (
            f"@app.post('/echo')\ndef echo(job: Job): pass\n@app.websocket('/ws')\ndef talk(line): {RUN}",
            "teams.py:make_team",
        ),
    ],
)
def test_where_no_request_would_get_through_a_function_is_taken(repository, more, expected):
    repository({"teams.py": TEAMS, "server.py": FASTAPI + TASK + more})
    said = []
    assert resolve_target(None, say=said.append).config.deployment.target == expected
    assert said[-1].startswith("server.py is a web service whose requests could not be worked out")
