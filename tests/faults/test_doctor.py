"""Machines that cannot run a range. `doctor` and `run` must name the same cause and remedy."""

import errno
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from sandgrade.cli import main
from sandgrade.errors import SetupError
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine
from sandgrade.host.range.image_supply import ImageSupply

GIB = 1 << 30
RUN = ("run", "hardened-docker")


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    """What the command says, once it has given status 2 and no report."""
    monkeypatch.chdir(tmp_path)

    def type_command(*words):
        status = main(words)
        said = " ".join("".join(capsys.readouterr()).split())
        assert status == 2, said
        assert "Traceback" not in said
        assert not Path("sandgrade-out").exists()
        return said

    return type_command


@pytest.fixture
def both_say(refusal):
    def check(*phrases):
        for said in (refusal("doctor"), refusal(*RUN)):
            assert all(phrase in said for phrase in phrases), said

    return check


@pytest.mark.range
def test_this_machine_passes(sandgrade, engine):
    doctor = sandgrade("doctor")
    assert doctor.status() == 0, doctor.said
    assert "started an engine of its own" in doctor.said
    assert not doctor.containers(engine)


def test_the_mock_passes_until_it_is_spoilt(mock_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["doctor"]) == 0
    assert not mock_engine.containers


def test_no_engine(both_say, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nowhere/docker.sock")
    both_say("No Docker engine answers at unix:///nowhere/docker.sock", "Install Docker and start it")


def test_an_engine_that_never_answers(both_say, mock_engine, monkeypatch):
    monkeypatch.setattr(host_engine, "GREETING_SECONDS", 0.2)
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(f"{mock_engine.server_address}.mute")
        mute.listen()
        monkeypatch.setenv("DOCKER_HOST", f"unix://{mute.getsockname()}")
        both_say("No Docker engine answers", "timed out")


@pytest.mark.parametrize("address", ["tcp://192.0.2.7:2376", "ssh://me@build.invalid", "TCP://[2001:db8::7]:2375"])
def test_a_remote_engine_is_not_even_called(both_say, monkeypatch, address):
    monkeypatch.setattr(host_engine.docker, "from_env", lambda **_: pytest.fail("it was called"))
    monkeypatch.setenv("DOCKER_HOST", address)
    both_say("is remote", "SANDGRADE_REMOTE_ENGINE=1")


def test_a_remote_engine_can_be_allowed(monkeypatch):
    client = SimpleNamespace(api=SimpleNamespace())
    monkeypatch.setattr(host_engine.docker, "from_env", lambda **_: client)
    monkeypatch.setenv("DOCKER_HOST", "tcp://docker.invalid:2376")
    monkeypatch.setenv("SANDGRADE_REMOTE_ENGINE", "1")
    assert host_engine.connect() is client


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:2375", "tcp://localhost:2375", "tcp://[::1]:2375", "unix:///a"])
def test_loopback_is_not_remote(address):
    assert not host_engine.is_remote(address)


@pytest.mark.parametrize(
    ("facts", "cause", "remedy"),
    [
        ({"SecurityOptions": ["name=rootless"]}, "is rootless", "an engine that runs as root"),
        ({"OSType": "windows"}, "windows containers", "Switch it to Linux"),
        ({"MemoryLimit": False, "PidsLimit": False}, "no cgroup limit on memory or processes", "cgroup_enable"),
        ({"MemTotal": 2 * GIB}, "too little memory: 2048 MiB", "lower `memory_mib`"),
    ],
)
def test_what_the_engine_admits(both_say, mock_engine, facts, cause, remedy):
    mock_engine.info |= facts
    both_say(cause, remedy)


def test_memory_is_judged_by_the_targets_limits(mock_engine, refusal):
    Path("sandgrade.toml").write_text('[deployment]\nbackend = "docker"\n[limits]\nmemory_mib = 16384\n')
    assert "testing a cap of 16384 MiB" in refusal("doctor")
    assert "too little memory" not in refusal("run", "--only", "egress.dns")


@pytest.mark.parametrize(
    ("call", "status", "message", "cause"),
    [
        ("create", 403, "authorization denied by plugin policy", "refused the capabilities"),
        ("c0/start", 500, "unable to apply caps: operation not permitted", "refused the capabilities"),
        ("c0/start", 500, "cannot set pids limit: cgroup is not mounted", "could not set the range's cgroup limits"),
        ("create", 500, "mkdir /var/lib/docker/x: no space left on device", "disk is full"),
    ],
)
def test_a_range_that_the_engine_will_not_start(both_say, mock_engine, call, status, message, cause):
    mock_engine.refuse(f"POST /containers/{call}", status, message)
    both_say(cause, message)
    assert not mock_engine.containers


@pytest.mark.parametrize(
    ("probed", "stops_at", "cause"),
    [
        ({"capabilities": "00000000a80c35fb"}, "prepared", "withheld capabilities that the range needs: SYS_ADMIN."),
        ({"mount:": "permission denied"}, "prepared", "may not make its mounts"),
        ({"engine": '{"MemoryLimit": true, "CpuCfsQuota": true}'}, "nested", "no cgroup limit on processes"),
        ({}, "nested", "could not run a container of its own"),
        ({"free": GIB}, None, "too little disk space: 1,024 MiB is free, and 2,048 MiB is needed"),
    ],
)
def test_what_only_the_probe_sees(refusal, mock_engine, probed, stops_at, cause):
    mock_engine.probed |= probed
    mock_engine.probed.pop(stops_at, None)
    assert cause in refusal("doctor")


def test_our_image_is_for_another_architecture(both_say, mock_engine):
    mock_engine.image["Architecture"] = "arm64"
    both_say("another architecture: arm64", "sandgrade clean --images")


@pytest.mark.parametrize(
    ("facts", "words"),
    [({"Architecture": "arm64"}, "--platform linux/amd64"), ({"Size": 9 * GIB}, "larger than 8 GiB")],
)
def test_the_deployments_image_is_refused_before_it_is_copied(refusal, mock_engine, facts, words):
    mock_engine.answers["GET /images/theirs"] = lambda: (200, mock_engine.image | facts)
    Path("sandgrade.toml").write_text('[deployment]\nbackend = "docker"\noptions = { image = "theirs" }\n')
    assert words in refusal("doctor")
    with pytest.raises(SetupError, match=words):
        ImageSupply(Images(host_engine.connect(), Quiet()), "c0").bring("theirs", pull=False, stand_ins=())
    assert not any("/get" in request for request in mock_engine.requests)


def test_too_little_disk_is_refused_before_anything_is_made(refusal, mock_engine, monkeypatch):
    mock_engine.info["DockerRootDir"] = "/"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=GIB // 2))
    assert "The engine has too little disk space: 512 MiB" in refusal(*RUN)
    assert "cache has too little disk space" in refusal("doctor")
    assert not any(request.startswith("POST") for request in mock_engine.requests)


def test_a_cache_that_cannot_be_written(both_say, mock_engine, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SANDGRADE_CACHE", str(tmp_path / "file/cache"))
    both_say("cannot be written", "Set SANDGRADE_CACHE")


@pytest.mark.parametrize("call", ["GET /info", "GET /images", "PUT /containers", "POST /containers/c0/exec"])
def test_an_engine_error_in_mid_set_up(refusal, mock_engine, call):
    mock_engine.refuse(call, 500, "the store is corrupt")
    mock_engine.answers.setdefault("PUT /containers", lambda: (200, {}))
    assert "The engine failed: the store is corrupt" in refusal(*RUN)
    assert not mock_engine.containers


def test_an_engine_that_hangs_up_in_mid_set_up(refusal, mock_engine):
    mock_engine.answers["GET /(images|containers)"] = lambda: 1 / 0
    for command in (RUN, ("images", "build"), ("clean",), ("doctor",)):
        assert "The engine stopped answering" in refusal(*command)


def test_a_disk_that_fills_during_a_build(refusal, mock_engine, monkeypatch, tmp_path):
    mock_engine.refuse("GET /images/localhost/sandgrade-sandbox", 404, "No such image")
    mock_engine.answers["POST /containers/c0/wait"] = lambda: (200, {"StatusCode": 2})
    mock_engine.probed = {"tar:": "/made/layer.tar: Cannot write: No space left on device"}
    assert "The engine's disk is full" in refusal(*RUN)

    def write_to_a_full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", str(tmp_path))

    monkeypatch.setattr("sandgrade.host.build.images.layer_made_by", write_to_a_full_disk)
    assert "A disk is full" in refusal(*RUN)
    assert not list(tmp_path.glob("cache/sandgrade-scratch-*"))


def test_a_project_past_the_limit_is_refused_before_the_engine_is_called(refusal, mock_engine, project):
    project({"app.py": "executor = None"})
    with Path("weights.bin").open("wb") as sparse:
        sparse.truncate(GIB)
    said = refusal("run", "app.py:executor")
    assert "256 MiB and 50,000 files, and were passed at weights.bin" in said
    assert not mock_engine.requests
