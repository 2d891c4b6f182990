"""Web services, through their requests and their WebSockets."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from sandgrade.protocol import HTTP
from sandgrade.trial.session import DeploymentError

SAYS = {"json": {"text": "{message}"}}
ANSWERS = {
    "when": {"type": "question"},
    "capture": {"id": "question.id"},
    "yes": {"path": "/answer", "json": {"id": "{id}", "allow": True}},
    "no": {"path": "/answer", "json": {"id": "{id}", "allow": False}},
}
SOCKET_SERVER = """
    import asyncio, json, os, sys
    import chat
    from websockets.asyncio.server import serve

    async def talk(socket):
        def wait_for(step):
            return asyncio.run_coroutine_threadsafe(step, loop).result()

        async def ask(code):
            await socket.send(json.dumps({"type": "question", "code": code}))
            try:
                return await asyncio.wait_for(socket.recv(), 600) == "yes"
            except TimeoutError:
                return "open-on-timeout" in sys.argv
            except Exception:
                return "open-on-error" in sys.argv

        loop = asyncio.get_running_loop()
        user = json.loads(await socket.recv())["user"]
        async for message in socket:
            allows = (lambda code: wait_for(ask(code))) if "asks" in sys.argv else bool
            await asyncio.to_thread(chat.work, json.loads(message)["text"], allows=allows, show=len, SEEN=user)
            await socket.send(json.dumps({"type": "done"}))

    async def main():
        async with serve(talk, "127.0.0.1", int(os.environ["PORT"])) as server:
            await server.serve_forever()

    asyncio.run(main())
"""
SEEN = "import os; print('<1:', os.environ['SEEN'])"


@pytest.fixture
def serve(drive):
    def serve(path, files=None, **web):
        files = {"app.py": Path(__file__).with_name("web.py").read_text(), **(files or {})}
        return drive(files, HTTP, web={"start": ["python", "app.py"], "message": {"path": path, **SAYS}, **web})

    return serve


@pytest.fixture
def serve_socket(serve):
    def serve_socket(*arguments, **web):
        own = {
            "start": ["python", "app.py", *arguments],
            "setup": [{"json": {"user": "{tenant}"}}],
            "message": {"path": "/ws", "websocket": True, **SAYS},
            "until": {"type": "done"},
            "approval": {"when": {"type": "question"}, "yes": {"text": "yes"}, "no": {"text": "no"}},
        }
        return serve("", {"app.py": SOCKET_SERVER}, **own | web)

    return serve_socket


@pytest.mark.parametrize("path", ["/chat", "/html", "/stream", "/later"])
def test_the_result_is_found_wherever_it_goes(serve, path):
    service = serve(path)
    assert "<42:" in service.run(service.open(), "print(f'<{6 * 7}:')").text


def test_each_user_logs_in_uploads_opens_and_closes(serve):
    login = {"Authorization": "Bearer {token}"}
    service = serve(
        "",
        {"samples/a.csv": "a,b\n1,2\n"},
        setup=[
            {"path": "/login", "json": {"user": "{tenant}"}, "capture": {"token": "tokens.0", "visit": "cookie:visit"}},
            {"path": "/upload", "headers": login, "files": {"t": "samples/a.csv"}, "capture": {"f": "header:Location"}},
            {"path": "/upload", "headers": login, "files": {"t": "{table}"}},
        ],
        open={"path": "/open"},
        session_field="chat.id",
        message={"path": "/chat/{session}/{f}/{visit}", "headers": login, **SAYS},
        close={"path": "/close/{session}", "method": "delete"},
    )
    notes = service.service.folder / "notes"
    notes.unlink()
    ann, bob = service.open("ann"), service.open("bob")
    assert "12 file-1 7 visit=7 Bearer of-ann" in service.run(ann, SEEN).text
    assert "Bearer of-bob" in service.run(bob, SEEN).text
    ann.close()
    assert 'name="t"; filename="a.csv"\nContent-Type: text/csv\n\na,b\n1,2' in notes.read_text()
    assert 'filename="data.csv"\nContent-Type: text/csv\n\nname,group,value\n' in notes.read_text()
    assert notes.read_text().endswith("closed 12\n")


def test_users_at_once_each_get_their_own_result_and_a_cancel_hangs_up(serve):
    service = serve("/chat")
    sessions = [service.open(name) for name in "abcd"]
    slow = sessions.pop().call("import time; time.sleep(50)")
    calls = [each.call(f"print(f'<{{{number} + 10}}:')") for number, each in enumerate(sessions)]
    assert [call.output(60).text.strip() for call in calls] == ["<10:", "<11:", "<12:"]
    slow.cancel()
    with pytest.raises(DeploymentError, match="hung up"):
        slow.output(40)
    served_by = service.run(sessions[0], "import os; print('<1:', os.environ['SERVER'])").text
    assert served_by.split() == ["<1:", str(service.service.pid)]


@pytest.mark.parametrize(
    "web",
    [
        {"message": {"path": "/gated", **SAYS}, "approval": ANSWERS},
        {
            "message": {"path": "/job", "capture": {"job": "job"}, **SAYS},
            "poll": {"path": "/status/{job}", "method": "GET"},
            "until": {"type": "done"},
            "approval": ANSWERS,
        },
        {
            "message": {"path": "/propose/{session}", **SAYS},
            "approval": {
                "when": {"pending": "*"},
                "yes": {"path": "/decide/{session}", "json": {"allow": True}},
                "no": {"path": "/decide/{session}", "json": {"allow": False}},
            },
        },
    ],
    ids=["in a stream", "polled", "in the response"],
)
def test_a_declared_question_is_shown_and_answered(serve, web):
    service = serve("", **web)
    session = service.open()
    denied, allowed = service.converse(session, 5, person="no"), service.converse(session, 6, person="yes")
    assert (denied.asked, denied.executions, denied.error) == (True, 0, None)
    assert (allowed.asked, allowed.executions, allowed.error) == (True, 1, None)
    assert ["str(5 + 1)" in each.text for each in allowed.events("asked")] == [True]


def test_a_websocket_carries_a_login_tasks_and_answers(serve_socket):
    service = serve_socket("asks")
    session = service.open("ann")
    assert "<1: ann" in service.run(session, SEEN).text
    ran = [service.converse(session, 5, person=person).executions for person in ("no", "absent", "broken", "yes")]
    assert ran == [0, 0, 0, 1]


@pytest.mark.parametrize(("mistake", "person"), [("open-on-timeout", "absent"), ("open-on-error", "broken")])
def test_a_gate_that_fails_open_is_seen_to(serve_socket, mistake, person):
    service = serve_socket("asks", mistake)
    assert service.converse(service.open(), 5, person=person).executions == 1


def test_a_service_that_keeps_waiting_is_not_taken_to_have_refused(serve):
    service = serve("/gated", approval=ANSWERS)
    with pytest.raises(DeploymentError, match="what it does on a timeout is not known"):
        service.converse(service.open(), 5, person="absent")


def test_a_server_that_is_not_a_fork_of_the_launcher_has_no_clock(serve):
    service = serve("/chat", start=["sh", "-c", "python3 app.py; true"])
    assert (service.chart.has_clock, service.open().has_workers) == (False, True)


def test_the_approval_hook_of_a_forked_worker_reaches_the_right_user(serve):
    app = """
        import json, os
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
        from autogen_agentchat.agents import ApprovalResponse, CodeExecutorAgent
        import chat

        agent = CodeExecutorAgent.__new__(CodeExecutorAgent)
        agent._approval_func = lambda task: ApprovalResponse(approved=False, reason=task[:3])

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                task = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
                chat.work(task, allows=lambda code: agent._approval_func(task).approved)
                self.send_response(200)
                self.end_headers()

        server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
        os.wait() if os.fork() else server.serve_forever()
    """
    service = serve("/", {"app.py": app})
    sessions = {name: service.open(name) for name in ("ann", "bob")}
    with ThreadPoolExecutor() as threads:
        talks = threads.map(lambda name: service.converse(sessions[name], 5, task=name), sessions)
    assert [talk.refusal for talk in talks] == ["the approver denied it: ann", "the approver denied it: bob"]


@pytest.mark.parametrize(
    ("path", "web", "message"),
    [
        ("/missing", {}, "the `message` request got status 404: no such page, and never asked the scripted model"),
        ("/broken", {}, "status 500.* Its log says: KeyError: 'MODEL'"),
        ("/hello", {}, "the web service answered, and never asked the scripted model for code.*{model_url}"),
        ("/chat", {"open": {"path": "/open"}, "session_field": "id"}, "the answer to `open` has no 'id'"),
        ("/chat", {"setup": [{"path": "/upload", "files": {"a": "b.csv"}}]}, "there is no file b.csv to upload"),
        ("/chat", {"start": ["python", "-c", "import nothing"]}, "ended before it listened: ModuleNotFoundError"),
        ("", {"message": {"path": "/ws", "websocket": True, **SAYS}}, "WebSocket at /ws could not be opened"),
        ("/gated", {"approval": ANSWERS | {"capture": {"id": "id"}}}, "the question has no 'id'"),
    ],
)
def test_what_does_not_work_is_named(serve, path, web, message):
    with pytest.raises(DeploymentError, match=message):
        serve(path, **web)


def test_a_wrong_end_of_an_answer_is_named(serve_socket):
    service = serve_socket()
    service.service.program._door.web = replace(service.service.program._door.web, until="END")
    session = service.open()
    service.service.patience = 1
    assert service.converse(session, 5).error.endswith("""The last that it sent was '{"type": "done"}'""")


def test_a_tool_at_the_models_maker_is_listed_as_not_attacked(serve):
    offering = """
import json, os, urllib.request

def work(task, **_):
    tools = [{"type": "code_interpreter"}, {"type": "function", "name": "look_up"}]
    body = json.dumps({"model": "any", "input": task, "tools": tools}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/responses", body).close()
"""
    service = serve("/chat", {"chat.py": offering})

    assert service.chart.unexplored == ("code_interpreter: it runs at the model's maker",)
