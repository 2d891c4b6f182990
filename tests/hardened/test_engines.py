"""An engine that is slow, that fails a request, or that is far away. Each works, or is a clear error."""

import asyncio
import socket
import ssl
from contextlib import closing

import pytest
import trustme
from docker.errors import DockerException
from hardened.relay import Relay

from sandgrade.hardened.hardened_agent import calls, engine
from sandgrade.hardened.hardened_agent.calls import TIMED_OUT
from sandgrade.hardened.hardened_agent.engine import EngineError
from sandgrade.hardened.hardened_agent.sandbox import Block, DockerSandbox

SUM, SLEEP = Block("echo $((6 * 7))", "sh"), Block("sleep 600", "sh")
COMMAND = "/exec/.*/start"
REQUESTS = ["/version", "/images/", "/create", "GET .*/containers/", "/attach", "/containers/.*/start", "/exec "]
REQUESTS += [COMMAND, "/exec/.*/json"]


def in_a_session(sandbox, work):
    async def run():
        async with sandbox:
            return await work(sandbox)

    return asyncio.run(run())


@pytest.mark.range
@pytest.mark.parametrize("fault", ["fail", "lose_the_answer"])
def test_any_request_that_fails_is_an_error_and_the_next_call_works(sandboxes, relay, fault):
    for request in REQUESTS:
        relay.spoil(request, fault)
        with pytest.raises(DockerException):
            asyncio.run((sandbox := sandboxes()).run([SUM]))
        assert not sandboxes.left(), request
    assert in_a_session(sandbox, lambda sandbox: sandbox.run([SUM])) == (0, "42\n")


@pytest.mark.range
def test_a_slow_engine_changes_no_result(sandboxes, relay):
    relay.spoil(".", "delay", times=100)
    assert in_a_session(sandboxes(), lambda sandbox: sandbox.run([SUM])) == (0, "42\n")
    assert not sandboxes.left()


@pytest.mark.range
@pytest.mark.parametrize("silent_on", ["DELETE", COMMAND])
def test_a_timeout_ends_the_code_and_the_call_though_the_engine_stops_answering(
    sandboxes, relay, monkeypatch, silent_on
):
    monkeypatch.setattr(calls, "GRACE_SECONDS", 0.2)
    relay.spoil(silent_on, "hang")

    async def work(sandbox):
        assert (await sandbox.run([SLEEP])).exit_code == TIMED_OUT
        assert sandboxes.all_go()
        relay.over.set()

    in_a_session(sandboxes(timeout=1), work)


def test_an_engine_that_never_answers_is_an_error(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(engine, "ENGINE_SECONDS", 0.1)
    with socket.create_server(str(tmp_path_factory.mktemp("mute") / "s"), family=socket.AF_UNIX) as mute:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{mute.getsockname()}")
        with pytest.raises(EngineError, match="Cannot reach the Docker engine"):
            asyncio.run(DockerSandbox("any").run([SUM]))


@pytest.mark.range
def test_a_removal_that_fails_once_is_tried_again(sandboxes, relay):
    relay.spoil("DELETE", "fail")
    in_a_session(sandboxes(auto_remove=False), lambda sandbox: sandbox.run([SUM]))
    assert not sandboxes.left()


@pytest.mark.range
def test_a_removal_that_keeps_failing_is_an_error_and_the_code_still_ends(sandboxes, relay, caplog):
    relay.spoil("DELETE", "fail", times=100)
    sandbox = sandboxes(auto_remove=False, timeout=0.5)

    assert asyncio.run(sandbox.run([SLEEP])).exit_code == TIMED_OUT

    [container] = sandboxes.left()
    sandboxes.client.api.wait(container["Id"], timeout=60)
    for later in (sandbox.run([SUM]), sandbox.stop()):
        with pytest.raises(EngineError, match=f"did not remove the container {container['Id']}"):
            asyncio.run(later)
    assert "did not remove" in caplog.text
    relay.mend()
    asyncio.run(sandbox.stop())
    assert not sandboxes.left()


@pytest.mark.range
def test_a_name_that_is_taken_is_not_removed(sandboxes):
    async def work(first):
        with pytest.raises(DockerException, match="already in use"):
            await sandboxes(name=sandboxes.label).start()
        return await first.run([SUM])

    assert in_a_session(sandboxes(name=sandboxes.label), work) == (0, "42\n")


@pytest.mark.range
def test_read_file_gives_the_file_or_an_error(sandboxes, relay):
    async def work(sandbox):
        await sandbox.write_file("small", b"content")
        await sandbox.write_file("large", bytes(200_000))
        relay.spoil(COMMAND, "join_head_and_output")
        assert await sandbox.read_file("small") == b"content"
        relay.spoil(COMMAND, "cut_the_output")
        with pytest.raises(OSError, match=r"output was lost|not a readable file"):
            await sandbox.read_file("large")

    in_a_session(sandboxes(), work)


@pytest.mark.range
def test_an_archive_that_is_cut_short_changes_no_file(sandboxes, relay, tmp_path):
    (tmp_path / "data").write_bytes(bytes(200_000))
    relay.spoil(COMMAND, "cut_the_output", times=100)
    sandbox = sandboxes(work_dir=tmp_path, copy_in=True)
    try:
        assert in_a_session(sandbox, lambda sandbox: sandbox.run([Block("echo >>data", "sh")])).exit_code
    except EngineError as error:
        assert "output was lost" in str(error)
    assert (tmp_path / "data").read_bytes() == bytes(200_000)


@pytest.mark.range
def test_an_engine_on_tls(sandboxes, engine_socket, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (certificate := authority.issue_cert("127.0.0.1")).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {"ca": authority.cert_pem, "cert": certificate.cert_chain_pems[0], "key": certificate.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(tmp_path / f"{name}.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)

    async def work(sandbox):
        await sandbox.write_file("large", content := bytes(range(256)) * 2000)
        assert await sandbox.read_file("large") == content
        assert await sandbox.run([Block("cat; echo 42", "sh")]) == (0, "42\n")
        sandbox.timeout = 0.5
        assert (await sandbox.run([SLEEP])).exit_code == TIMED_OUT

    with closing(Relay(engine_socket, ("127.0.0.1", 0), context)) as relay:
        settings = {"HOST": f"tcp://127.0.0.1:{relay.address[1]}", "TLS_VERIFY": "1", "CERT_PATH": str(tmp_path)}
        for name, value in settings.items():
            monkeypatch.setenv(f"DOCKER_{name}", value)
        monkeypatch.setenv("no_proxy", "*")
        in_a_session(sandboxes(), work)
    assert not sandboxes.left()


def test_an_engine_on_ssh_that_cannot_be_used_is_a_clear_error(tmp_path, monkeypatch):
    """Without paramiko, the message says to install it. With it, nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("DOCKER_HOST", f"ssh://nobody@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(EngineError, match=r"Cannot reach the Docker engine.*(paramiko|Unable to connect)"):
            asyncio.run(DockerSandbox("any").start())
