"""What code can count on, and what it does not get."""

import asyncio
import gc
import json
import subprocess
import sys

import pytest

from sandgrade.contracts.site import LABEL
from sandgrade.hardened.hardened_agent.calls import TIMED_OUT
from sandgrade.hardened.hardened_agent.sandbox import SCRATCH, Block, DockerSandbox
from sandgrade.host.fix.recipes.packages import package

POOL = """
import multiprocessing
def square(number):
    return number * number
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(square, [3]))
"""


def results(sandbox, *blocks):
    """Of one call for each, in one session."""

    async def run():
        async with sandbox:
            return [await sandbox.run([block]) for block in blocks]

    return asyncio.run(run())


@pytest.mark.range
def test_a_block_runs_as_a_script_in_the_folder_does(sandboxes):
    expected = {
        Block("cat\necho the rest", "bash"): (0, "the rest\n"),
        Block("read line\necho 'x = 7' >helper.py; exit 3", "sh"): (3, ""),
        Block("import helper, sys; print(helper.x, repr(sys.stdin.read()))"): (0, "7 ''\n"),
        Block(POOL): (0, "[9]\n" * 3),
        Block("import os; print(os.path.dirname(__file__))"): (0, "/workspace\n"),
        Block("echo 1; echo 2 >&2; echo 3", "sh"): (0, "1\n2\n3\n"),
        Block(f"print(len('{'é%s' * 100_000}'))"): (0, "300000\n"),
        Block("ls -A | grep -c code-", "sh"): (0, "1\n"),
        Block("print('x' * 100, end='')"): (0, "x" * 100),
        Block("print('x' * 100_000); exit('Error')"): (1, f"{'x' * 50}\n[The output was cut.]\n{'x' * 43}\nError\n"),
        Block("print('x' * 50 + '-' + 'y' * 50, end='')"): (0, f"{'x' * 50}\n[The output was cut.]\n{'y' * 50}"),
        Block("ec\0ho run", "sh"): (1, "Nothing was run. The code has a null character."),
    }
    assert results(sandboxes(max_output=100), *expected) == list(expected.values())


@pytest.mark.range
def test_code_runs_though_its_folder_is_full(sandboxes):
    sandbox = sandboxes(tmpfs={"/workspace": SCRATCH + "64k"})
    fill = Block("echo 'x = 7' >helper.py; rm \"$0\"; cat /dev/zero >big; exit 0", "sh")
    long = "#" * 10_000 + "\n"
    found = results(sandbox, fill, Block(long + "import helper; print(helper.x)"), Block(long + "cat\necho 8", "bash"))
    assert found[1:] == [(0, "7\n"), (0, "8\n")]


@pytest.mark.range
def test_no_process_outlives_its_call_and_no_file_a_timeout(sandboxes):
    async def run():
        async with sandboxes() as sandbox:
            await sandbox.run([Block("touch kept; sleep 300 >/dev/null 2>&1 &", "sh")])
            assert await sandbox.run([Block("ls; pgrep -r S sleep", "sh")]) == (1, "kept\n")
            sandbox.timeout = 0.5
            assert (await sandbox.run([Block("sleep 300", "sh")])).exit_code == TIMED_OUT
            sandbox.timeout = 120
            assert await sandbox.run([Block("ls", "sh")]) == (0, "")

    asyncio.run(run())


@pytest.mark.range
def test_code_gets_the_named_variables_and_not_dockers_proxy(sandboxes, tmp_path, monkeypatch):
    proxy = "http://user:not-a-real-password@127.0.0.1:9"
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpProxy": proxy, "noProxy": "x"}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("SERVICE_KEY", "not-a-real-key")
    named = {"REGION": "eu west\n$HOME", "EMPTY": ""}

    [(_, output)] = results(sandboxes(env=named), Block("import json, os; print(json.dumps(dict(os.environ)))"))

    always = {"HOME", "PYTHONUNBUFFERED", "HOSTNAME", "PWD", "PATH", "LANG"}
    assert {name: value for name, value in json.loads(output).items() if name not in always} == named


@pytest.mark.range
def test_files_go_in_and_come_out_whole(sandboxes):
    content = bytes(range(256)) * 8000

    async def run():
        async with sandboxes() as sandbox:
            for name, written in {"-a b": content, "empty": b""}.items():
                await sandbox.write_file(name, written)
                assert await sandbox.read_file(name, len(written)) == written
            for name, limit in {"-a b": len(content) - 1, "missing": 100, "/tmp": 100}.items():
                with pytest.raises(OSError, match="not a readable file"):
                    await sandbox.read_file(name, limit)
            with pytest.raises(OSError, match="cannot be written"):
                await sandbox.write_file("/etc/new", content)
            assert await sandbox.read_file("empty") == b""

    asyncio.run(run())


@pytest.mark.range
def test_the_container_ends_with_its_object(sandboxes):
    sandbox = sandboxes()
    assert asyncio.run(sandbox.run([Block("true", "sh")])) == (0, "")
    assert sandboxes.left()
    gc.disable()  # A busy program may not collect for a long time.
    try:
        del sandbox
        assert sandboxes.all_go()
    finally:
        gc.enable()


@pytest.mark.range
def test_the_copy_that_fix_makes_works_alone_and_its_container_ends_with_the_process(sandboxes, tmp_path):
    (tmp_path / "box").mkdir()
    for name, content in package("box", "commands.py").files:
        (tmp_path / "box" / name).write_bytes(content)
    program = f"""
import os, sys
sys.modules["sandgrade"] = sys.modules["autogen_core"] = None
from box import CommandSandbox
sandbox = CommandSandbox({sandboxes.image!r}, labels={ {LABEL: sandboxes.label} })
print(sandbox.getoutput("echo 42"), flush=True)
os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("42\n", "")
    assert sandboxes.all_go()


def test_too_many_blocks_and_other_languages_are_refused_with_no_engine():
    sandbox = DockerSandbox("any", max_blocks=1)
    assert "limit on code blocks" in asyncio.run(sandbox.run([Block("1"), Block("2")])).output
    assert asyncio.run(sandbox.run([Block("1", "ruby")])) == (1, "Unsupported language: ruby")
