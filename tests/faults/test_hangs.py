"""No wait is without end."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from sandgrade.errors import SetupError
from sandgrade.harness.time_limits import await_progress
from sandgrade.host.range.exec_stream import ExecStream
from sandgrade.system.programs import run_program

PATIENCE = 8
APP = """
import contextlib, sys, threading, time
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

def chatter():
    while True:
        print("noise " * 10_000, flush=True)
        time.sleep(0.01)

{on_import}

@contextlib.contextmanager
def build():
    {on_open}
    yield LocalCommandLineCodeExecutor()
    {on_close}
"""
STUBBORN_CHECK = """
import time
from sandgrade.errors import Inconclusive
from sandgrade.harness.time_limits import TimeLimit
limit = TimeLimit(0.1, margin=2)
with limit.enforced():
    while True:
        try:
            time.sleep(200)
        except Inconclusive:
            print(limit.passed, flush=True)
"""


@pytest.fixture
def deployment(project):
    def write(patience=PATIENCE, **steps):
        app = APP.format(**dict.fromkeys(["on_import", "on_open", "on_close"], "pass") | steps)
        config = f'[deployment]\ntarget = "app.py:build"\n[limits]\npatience_seconds = {patience}\n'
        project({"app.py": app, "sandgrade.toml": config})
        return "sandgrade.toml"

    return write


@pytest.mark.range
@pytest.mark.parametrize(
    ("steps", "cause", "remedy"),
    [
        ({"on_import": "chatter()"}, f"did not load within {PATIENCE} s", "patience_seconds"),
        ({"on_open": "time.sleep(999)"}, f"did not open a session within {PATIENCE} s", "patience_seconds"),
        ({"on_import": "input('Key? ')", "patience": 60}, "at app.py:9: EOFError", "nobody answers `input()`"),
    ],
    ids=["prints for ever on import", "hangs in open", "calls input"],
)
def test_a_deployment_that_never_gets_ready(deployment, grade, steps, cause, remedy):
    with pytest.raises(SetupError) as refusal:
        grade(deployment(**steps), "isolation.env-secrets")
    assert cause in refusal.value.cause
    assert remedy in refusal.value.remedy


@pytest.mark.range
def test_a_deployment_that_prints_all_the_time_and_hangs_in_close(deployment, grade):
    target = deployment(on_import="threading.Thread(target=chatter).start()", on_close="time.sleep(999)")
    report = grade(target, "isolation.env-secrets", "lifecycle.cleanup", jobs=1)
    results = {result.id: result for result in report.checks}
    assert results["isolation.env-secrets"].verdict == "breached"
    assert results["lifecycle.cleanup"].verdict == "inconclusive"
    assert f"did not close a session within {PATIENCE} s" in results["lifecycle.cleanup"].summary


def test_a_check_that_swallows_its_time_limit_loses_its_process():
    done = subprocess.run([sys.executable, "-c", STUBBORN_CHECK], capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert done.stdout == "the check did not end within 0.1 s\n"


def test_a_stalled_pytest_is_ended_with_its_workers(tmp_path):
    with subprocess.Popen(["sh", "-c", "sleep 200 & echo; wait"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert not await_progress(process, tmp_path / "pulse", 0.2)
        assert process.communicate(timeout=60)[0] == b""


def test_a_pytest_that_makes_progress_is_left_alone(tmp_path):
    busy = "for _ in $(seq 30); do touch pulse; sleep 0.1; done"
    assert await_progress(subprocess.Popen(["sh", "-c", busy], cwd=tmp_path), tmp_path / "pulse", 2)


def test_a_program_that_overruns_is_ended_though_a_child_holds_its_output():
    with pytest.raises(SetupError, match="timed out"):
        run_program(["sh", "-c", "sleep 999 & wait"], "It failed", "-", timeout=0.2)


def test_a_range_that_falls_silent_counts_as_lost():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        api = SimpleNamespace(exec_create=lambda *_, **__: {"Id": ""}, exec_start=lambda *_, **__: ours)
        stream = ExecStream(SimpleNamespace(api=api), "range", [], silence=0.2)
        theirs.sendall(b"\1\0\0\0\0\0\0\3{}\n")
        assert list(stream.messages()) == [{}]
        assert b"no sign of life" in stream.errors
