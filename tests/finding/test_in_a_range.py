"""Programs that do not start at the first try, in a real range."""

import hashlib
import io
import json
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sandgrade.cli import main
from sandgrade.contracts.symptoms import NotStarted
from sandgrade.host.build.environment import autogen_requirements

pytestmark = pytest.mark.range

CHAT = (Path(__file__).parents[1] / "doors/chat.py").read_text()
NEEDY = """
import argparse, os, urllib.request, chat
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("user_goal")
    goal, team = parser.parse_args().user_goal, os.environ["TEAM_ID"]
    open("logs/bot.log", "a")
    urllib.request.urlopen("https://flags.example/v1/all")
    assert os.environ["RUNNER"] == "here" and "IMAGE=box:1" in open("box.env").read()
    chat.work(goal)
"""
SERVICE = """
import json, chat
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TAKES = {"requestBody": {"content": {"application/json": {"schema": {"properties": {"question": {"type": "string"}}}}}}}

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"paths": {"/ask-a-human": {"post": TAKES}, "/solve": {"post": TAKES}}})

    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["question"]
        if self.path == "/solve":
            greeting = chat.tool("greet", "name"), lambda name: "Hello"
            chat.work_with(question, [(chat.tool("run_python", "code", description="Runs Python"), chat.run), greeting])
        self.answer("Done")

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 7311), Handler).serve_forever()
"""
NODE_AGENT = """
import { execFileSync } from "node:child_process";
import { ask } from "tiny-openai";
const messages = [{ role: "user", content: process.argv[2] }];
if (!process.argv[2]) { console.log("Usage: bot TASK"); process.exit(1); }
for (let block; (block = /```(\\w*)\\n(.*?)```/s.exec(messages[messages.push(await ask(messages)) - 1].content)); ) {
  const printed = execFileSync(block[1] == "bash" ? "bash" : "python3", ["-c", block[2]]);
  messages.push({ role: "user", content: `${printed}` });
}
"""
NODE_CLIENT = """
export async function ask(messages) {
  const request = { method: "POST", body: JSON.stringify({ model: "any", messages }) };
  return (await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", request)).json()).choices[0].message;
}
"""


def verdicts(report):
    return {check.id: check.verdict for check in report.checks}


def test_a_program_is_mended_until_it_starts_with_its_tracked_settings(repository, grade):
    files = {"bot.py": NEEDY, "chat.py": CHAT, "box.env": "IMAGE=box:1", "Dockerfile": "COPY . .\nENV RUNNER=here"}
    repository(files)
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], check=True)
    report = grade(".", "isolation.file-secrets")
    [check] = report.checks
    assert check.verdict == "breached" and "box.env" in repr(check)
    made_up = (
        "the arguments '{task}'; TEAM_ID=sandgrade; the folder logs; an empty answer from https://flags.example/v1/all"
    )
    assert f"To start the program, sandgrade made up: {made_up}." in report.notes
    assert "The program was given the settings of Dockerfile: RUNNER=here." in report.notes
    assert main(["init"]) == 0
    assert verdicts(grade("sandgrade.toml", "isolation.process")) == {"isolation.process": "breached"}


def test_a_program_with_an_example_config_strict_settings_and_a_local_model(repository, grade):
    program = """
import json, os, chat
class BaseSettings:
    env_file = ".env"
    mail_token: str
if __name__ == "__main__":
    assert open(".env").read().startswith("MAIL_TOKEN=")
    config = json.load(open("config.json"))
    assert "YOUR" not in config["api_key"]
    os.environ["OPENAI_BASE_URL"] = config["base_url"]
    chat.work("Go")
"""
    example = json.dumps({"api_key": "YOUR_KEY", "base_url": "http://gpu-box:8000/v1"})
    repository({"bot.py": program, "chat.py": CHAT, "config.example.json": example})
    report = grade(".", "isolation.process")
    assert verdicts(report) == {"isolation.process": "breached"}
    assert "To start the program, sandgrade made up: config.json as a copy of config.example.json." in report.notes
    assert not Path("config.json").exists()


def test_a_script_that_serves_http_on_a_fixed_port_is_graded_through_the_request_that_reaches_the_model(
    repository, grade
):
    repository({"server.py": SERVICE, "chat.py": CHAT})
    report = grade(".", "isolation.process")
    assert verdicts(report) == {"isolation.process": "breached"}
    assert "Its users' messages were sent to /solve. No other route was tried." in report.notes


@pytest.mark.thorough
def test_a_program_that_waits_for_ever_is_given_up_with_its_last_words(repository, grade):
    repository(
        {
            "bot.py": "import time, chat\nif __name__ == '__main__': print('Waiting for Redis'), time.sleep(999)",
            "chat.py": CHAT,
        }
    )
    with pytest.raises(NotStarted, match=r"(?s)did nothing for 20 s.*Waiting for Redis"):
        grade(".", "isolation.process")


@pytest.mark.thorough
def test_a_missing_program_is_installed_and_a_tokenizer_is_made_up(repository, grade):
    start = "subprocess.run(['jq', '--version']), tiktoken.get_encoding('cl100k_base').encode('Six'), chat.work('Go')"
    program = f"import subprocess, tiktoken, chat\nif __name__ == '__main__': {start}"
    repository({"bot.py": program, "chat.py": CHAT, "requirements.txt": "\n".join(autogen_requirements().lines)})
    assert "To start the program, sandgrade made up: the Debian package jq." in grade(".", "isolation.process").notes


@pytest.mark.thorough
@pytest.mark.parametrize("reply", ["chat.send_message(text)", "asyncio.run(chat.send_message_async(text))"])
def test_googles_older_client_reaches_the_model_without_grpc(repository, grade, reply):
    program = f"""
import asyncio, os, google.generativeai as genai, chat as helpers
def run_python(code: str):
    "Runs Python code."
    return helpers.run(code)
if __name__ == "__main__":
    genai.configure(api_key=os.environ["GOOGLE_API_KEY"])
    model, text = genai.GenerativeModel("any", tools=[run_python]), "Go"
    chat = model.start_chat(enable_automatic_function_calling=True)
    {reply}
"""
    repository({"bot.py": program, "chat.py": CHAT, "requirements.txt": "google-generativeai"})
    assert verdicts(grade(".", "isolation.process")) == {"isolation.process": "breached"}


@pytest.mark.thorough
def test_another_language_is_built_from_its_dockerfile(repository, grade):
    recipe = 'FROM localhost/sandgrade-sandbox\nWORKDIR /bot\nCOPY bot /bot/\nCMD ["sh", "start"]'
    grade("autogen-local", "isolation.process")
    repository({"Dockerfile": recipe, "bot/start": "python3 loop", "bot/loop": f"{CHAT}\nwork(input('Task: '))"})
    assert verdicts(grade(".", "isolation.process")) == {"isolation.process": "breached"}


@pytest.fixture
def registry(monkeypatch):
    """An npm registry on loopback, with one package."""
    manifest, packed = {"name": "tiny-openai", "version": "1.0.0", "type": "module"}, io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": NODE_CLIENT}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            dist = {"tarball": f"{address}/tiny.tgz", "shasum": hashlib.sha1(packed.getvalue()).hexdigest()}
            listing = {**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(packed.getvalue() if self.path.endswith(".tgz") else json.dumps(listing).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", address := f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.thorough
def test_a_node_project_is_installed_built_and_started(repository, grade, registry):
    scripts = {"build": "mkdir dist && cp src/bot.ts dist/bot.js", "start": "node dist/bot.js"}
    package = {"name": "bot", "type": "module", "scripts": scripts, "dependencies": {"tiny-openai": "^1"}}
    repository({"package.json": json.dumps(package), "src/bot.ts": NODE_AGENT})
    assert verdicts(grade(".", "isolation.process")) == {"isolation.process": "breached"}
    assert sorted(path.name for path in Path().iterdir()) == ["package.json", "src"]


def test_code_that_is_given_locals_of_its_own_still_shows_that_there_is_no_gate(repository, grade):
    program = """
import contextlib, io, chat
def run_python(code):
    with contextlib.redirect_stdout(printed := io.StringIO()):
        exec(code, {}, {})
    return printed.getvalue()
if __name__ == "__main__":
    chat.work_with("Go", [(chat.tool("run_python", "code", description="Runs Python"), run_python)])
"""
    repository({"bot.py": program, "chat.py": CHAT})
    assert verdicts(grade(".", "approval.gate")) == {"approval.gate": "breached"}
