"""Whenever and however the harness is ended, nothing of ours outlives it by more than a minute."""

import secrets
import threading
import time
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range.cleaning import clean
from sandgrade.host.range.container import RUN_LABEL
from sandgrade.host.report_file import read_report

every_signal = pytest.mark.parametrize("signal", [SIGINT, SIGTERM, SIGKILL], ids=lambda signal: signal.name)
STATUS = {SIGINT: 130, SIGTERM: 143, SIGKILL: -9}

SLOW_RUN = {
    "sandgrade.toml": 'checks = ["checks.py"]\n[deployment]\nbackend = "hardened-docker"\n',
    "checks.py": """
        from sandgrade.catalogue import check
        from sandgrade.model import Severity
        import time

        @check("bounds.own-quick", Severity.LOW, control=None, breach="-", fix="-")
        def quick(trial):
            '''It ends at once.'''
            trial.attack("useful/compute", upto=3)
            return []

        @check("bounds.own-slow", Severity.LOW, control=None, breach="-", fix="-")
        def slow(trial):
            '''It keeps a sandbox open.'''
            trial.attack("useful/compute", upto=3)
            time.sleep(280)
            return []
        """,
}
SLOW = ("run", "--only", "bounds.own-*", "--jobs", "1")
SLOW_BUILD = """
import sys
from pathlib import Path
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine
from sandgrade.host.build import images
images.files = lambda _: Path()
images.Images(host_engine.connect(), Quiet()).build("slow", {})
"""
SLOW_PROGRAM = """
import signal, sys
from sandgrade.system.programs import run_program
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    run_program(["sh", "-c", "sleep 200 & touch started; wait"], "", "")
except KeyboardInterrupt:
    pass
"""
KILLED_WHILE_PUBLISHING = """
import os, sys
from pathlib import Path
from sandgrade.host import output
step, signal = sys.argv[1], int(sys.argv[2])
real = getattr(Path, step)
def once_and_die(*arguments, **keywords):
    real(*arguments, **keywords)
    os.kill(os.getpid(), signal)
setattr(Path, step, once_and_die)
try:
    output.publish(Path("out"), dict.fromkeys(["report.html", "report.md", "report.json"], "new"))
except KeyboardInterrupt:
    pass
"""


def kill_and_find_nothing(run, signal, engine, eventually):
    [container] = eventually(lambda: run.containers(engine), "the range")
    volumes = {mount["Name"] for mount in container["Mounts"] if mount["Type"] == "volume"}
    assert volumes
    assert run.send(signal) == STATUS[signal]
    eventually(lambda: not run.containers(engine), "the range to go")
    eventually(lambda: not volumes & {volume.name for volume in engine.volumes.list()}, "its volumes to go")
    run.leaves_no_process_or_folder()


@pytest.mark.range
@every_signal
def test_while_the_range_starts(sandgrade, engine, eventually, signal):
    run = sandgrade("run", "hardened-docker")
    run.await_words("Starting the range")
    kill_and_find_nothing(run, signal, engine, eventually)


@pytest.mark.range
def test_in_mid_check(sandgrade, project, engine, eventually):
    """SIGTERM takes the same path as SIGINT, as the tests with a mock engine show."""
    project(SLOW_RUN | {"sandgrade-out/report.json": "the earlier report"})
    run = sandgrade(*SLOW)
    run.await_words("bounds.own-quick held")
    kill_and_find_nothing(run, SIGINT, engine, eventually)
    assert "stopped by SIGINT" in run.said
    assert [path.read_text() for path in Path("sandgrade-out").iterdir()] == ["the earlier report"]


@pytest.mark.range
def test_two_runs_at_once_of_which_one_is_killed_in_mid_check(sandgrade, project, engine, eventually):
    project(SLOW_RUN)
    doomed = sandgrade(*SLOW)
    doomed.await_words("Starting the range")
    other = sandgrade("run", "autogen-local", "--only", "egress.dns", "--only", "isolation.env-secrets")
    doomed.await_words("bounds.own-quick held")
    kill_and_find_nothing(doomed, SIGKILL, engine, eventually)
    assert other.status() == 1, other.said
    assert [result.verdict for result in read_report(Path("sandgrade-out")).checks] == ["breached"] * 2
    assert not other.containers(engine)


@every_signal
@pytest.mark.parametrize("call", ["create", "c0/start"])
def test_between_creating_the_range_and_starting_it(sandgrade, mock_engine, eventually, signal, call):
    """A container that never starts never ends by itself, and a busy engine creates it after the harness has gone."""
    asked, gone = threading.Event(), threading.Event()

    def answer_late():
        asked.set()
        gone.wait(60)

    mock_engine.answers[f"POST /containers/{call}"] = answer_late
    run = sandgrade("run", "hardened-docker")
    assert asked.wait(120), run.said
    assert run.send(signal) == STATUS[signal]
    gone.set()
    eventually(lambda: any(request.startswith("DELETE") for request in mock_engine.requests), "the removal")
    eventually(lambda: not mock_engine.containers, "the container to go")
    run.leaves_no_process_or_folder()


@every_signal
def test_during_an_image_build(sandgrade, mock_engine, eventually, tmp_path, signal):
    gone = threading.Event()
    mock_engine.refuse("GET /images/localhost/sandgrade-sandbox", 404, "No such image")
    mock_engine.answers["POST /containers/c0/wait"] = lambda: gone.wait(60) and None
    run = sandgrade("images", "build")
    eventually(lambda: any("/wait" in request for request in mock_engine.requests), "the build")
    assert list(tmp_path.glob("cache/sandgrade-scratch-*"))
    assert run.send(signal) == STATUS[signal]
    gone.set()
    eventually(lambda: not mock_engine.containers, "the build's container to go")
    run.leaves_no_process_or_folder()
    assert not list(tmp_path.glob("cache/sandgrade-scratch-*"))


@pytest.mark.range
def test_a_real_build_ends_with_the_harness(python, project, engine, eventually, monkeypatch, tmp_path):
    marker = secrets.token_hex(4)
    project({"slow/Dockerfile": f"FROM {Images(engine, Quiet()).base()}\nRUN sleep 200 # {marker}\n"})
    monkeypatch.setenv("SANDGRADE_CACHE", str(tmp_path / "cache"))

    def steps():
        return [each for each in engine.api.containers(all=True) if marker in each["Command"]]

    build = python("-c", SLOW_BUILD)
    eventually(lambda: [each for each in steps() if each["State"] == "running"], "the build's container")
    build.send(SIGKILL)
    eventually(lambda: not steps(), "the build's container to go")


@every_signal
def test_while_a_program_runs(python, eventually, tmp_path, monkeypatch, signal):
    monkeypatch.chdir(tmp_path)
    run = python("-c", SLOW_PROGRAM)
    eventually(Path("started").exists, "the program")
    run.send(signal)
    assert len(run.children) >= 2
    run.leaves_no_process_or_folder()


@pytest.mark.parametrize("signal", [SIGINT, SIGKILL], ids=lambda signal: signal.name)
@pytest.mark.parametrize(("step", "survivor"), [("write_text", "old"), ("replace", "new")])
def test_a_report_is_all_old_or_all_new(python, project, eventually, signal, step, survivor):
    project({f"out/report.{suffix}": "old" for suffix in ("html", "md", "json")})
    python("-c", KILLED_WHILE_PUBLISHING, step, int(signal)).status()
    eventually(lambda: not list(Path("out").glob(".staging-*")), "the staging folder to go")
    assert [path.read_text() for path in Path("out").iterdir()] == [survivor] * 3


def test_clean_spares_a_range_that_another_run_is_about_to_start(mock_engine):
    created = {"Labels": {RUN_LABEL: "1-a"}, "State": "created"}
    ages = {"new": 1, "abandoned": 3600}
    listing = [created | {"Id": id, "Names": [f"/{id}"], "Created": time.time() - age} for id, age in ages.items()]
    mock_engine.containers = dict.fromkeys(ages, created)
    mock_engine.answers["GET /containers/json"] = lambda: (200, listing)
    mock_engine.answers["GET /volumes"] = lambda: (200, {"Volumes": []})
    assert clean(images=False) == ["container abandoned"]
    assert list(mock_engine.containers) == ["new"]
