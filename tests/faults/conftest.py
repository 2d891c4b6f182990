"""A way to run the real command and watch what it leaves, and an engine that misbehaves on request."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import psutil
import pytest

from sandgrade.host.build import images
from sandgrade.host.build.cache import cache_folder
from sandgrade.host.range import host_engine, own_code
from sandgrade.host.range.container import RUN_LABEL

GIB = 1 << 30
HEALTHY = {
    "ServerVersion": "27.0.0",
    "KernelVersion": "6.1.0",
    "OSType": "linux",
    "Architecture": "x86_64",
    "CgroupVersion": "2",
    "MemoryLimit": True,
    "PidsLimit": True,
    "CpuCfsQuota": True,
    "MemTotal": 16 * GIB,
    "SecurityOptions": ["name=seccomp,profile=builtin"],
    "DockerRootDir": "/nowhere",
}
PROBED = {
    "capabilities": "00000000a82c35fb",
    "free": 50 * GIB,
    "prepared": "yes",
    "engine": '{"MemoryLimit": true, "PidsLimit": true, "CpuCfsQuota": true}',
    "nested": "yes",
}


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return value


@pytest.fixture
def eventually():
    return wait_until


@pytest.fixture(scope="session")
def engine():
    with closing(host_engine.connect()) as client:
        yield client


class Harness:
    """One process of ours, with a temporary folder of its own."""

    def __init__(self, command, folder):
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, command)],
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.children = []

    @property
    def said(self):
        return self._log.read_text()

    def await_words(self, words):
        wait_until(lambda: words in self.said or self.process.poll() is not None, repr(words), 600)
        assert words in self.said

    def status(self):
        status = self.process.wait(600)
        assert "Traceback" not in self.said
        return status

    def send(self, signal):
        self.children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal)
        return self.status()

    def containers(self, engine):
        ours = engine.api.containers(all=True, filters={"label": RUN_LABEL})
        return [each for each in ours if each["Labels"][RUN_LABEL].startswith(f"{self.process.pid}-")]

    def leaves_no_process_or_folder(self):
        wait_until(lambda: not any(map(_is_alive, self.children)), "its children to end")
        assert not list(self.temporary.glob("sandgrade-*"))


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def python(tmp_path):
    """python(*ARGUMENTS) starts one."""
    started = []

    def start(*arguments):
        started.append(Harness(arguments, tmp_path / f"harness-{len(started)}"))
        return started[-1]

    yield start
    for harness in started:
        harness.process.kill()
        harness.process.wait()


@pytest.fixture
def sandgrade(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: python("-m", "sandgrade", *words)


class MockEngine(ThreadingUnixStreamServer):
    """It has every image, and runs nothing. `answers` overrides it, by a pattern for "METHOD /path"."""

    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), MockRequest)
        self.info, self.probed = dict(HEALTHY), dict(PROBED)
        self.image = {"Id": "sha256:" + "1" * 64, "Architecture": "amd64", "Size": 1 << 20, "Config": {}}
        self.answers, self.containers, self.requests = {}, {}, []

    def refuse(self, pattern, status, message):
        self.answers[pattern] = lambda: (status, {"message": message})

    def answer(self, request, body):
        self.requests.append(request)
        for pattern, override in self.answers.items():
            if re.match(pattern, request) and (answer := override()):
                return answer
        match request.partition("?")[0].replace(" /", "/").split("/"):
            case ["GET", "version"]:
                return 200, {"ApiVersion": "1.43"}
            case ["GET", "info"]:
                return 200, self.info
            case ["GET", "images", "json"]:
                return 200, []
            case ["GET", "images", *_]:
                return 200, self.image
            case ["POST", "containers", "create"]:
                self.containers["c0"] = json.loads(body)
                return 201, {"Id": "c0"}
            case ["GET", "containers", "json"]:
                labels = {id: each["Labels"][RUN_LABEL] for id, each in self.containers.items()}
                return 200, [{"Id": id} for id, label in labels.items() if label in request]
            case ["GET", "containers", id, "json"]:
                return 200, {"Id": id, "Config": {"Tty": True}, "NetworkSettings": {"Networks": {"none": {}}}}
            case ["GET", "containers", _, "logs"]:
                return 200, "".join(f"{name} {value}\n" for name, value in self.probed.items())
            case ["POST", "containers", _, "start" | "wait"]:
                return 200, {"StatusCode": 0}
            case ["DELETE", "containers", id]:
                return 200, self.containers.pop(id)
        return 500, {"message": f"the mock has no {request}"}

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request."""


class MockRequest(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.answer(f"{self.command} {re.sub(r'^/v1[.0-9]+', '', unquote(self.path))}", body)
        data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_engine(tmp_path, monkeypatch):
    # A socket's path must be short.
    with TemporaryDirectory() as folder, MockEngine(Path(folder, "engine.sock")) as mock:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{mock.server_address}")
        monkeypatch.setenv("SANDGRADE_CACHE", str(tmp_path / "cache"))
        # As after an earlier run, so the first container that it is asked for is the range.
        for archive in (f"image-{'1' * 12}.tar", f"code-{own_code._digest(images._sandbox_tag())}.tar"):
            (cache_folder() / archive).touch()
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()
