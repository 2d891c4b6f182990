"""A cancel ends the code and leaves no container, whenever it comes. anyio cancels again at every later await."""

import asyncio
import types
from functools import partial
from itertools import count

import anyio
import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock

from sandgrade.hardened.hardened_agent.calls import CANCELLED
from sandgrade.hardened.hardened_agent.sandbox import Block

pytestmark = pytest.mark.range
SLEEP = Block("sleep 600", "sh")


async def by_asyncio(make_work):
    task = asyncio.create_task(make_work(lambda: task.cancel()))
    await asyncio.wait([task])
    return task.cancelled() or task.result()


async def by_anyio(make_work):
    with anyio.CancelScope() as scope:
        await make_work(scope.cancel)
    return scope.cancelled_caught


by_either = pytest.mark.parametrize("cancelled", [by_asyncio, by_anyio])


@types.coroutine
def at_await(number, action, coroutine):
    """`action` is called as the coroutine suspends for that time."""
    resume, value = coroutine.send, None
    for suspensions in count():
        try:
            awaited = resume(value)
        except StopIteration as end:
            return end.value
        if suspensions == number:
            asyncio.get_running_loop().call_soon(action)
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


@by_either
def test_at_every_await_of_a_session(sandboxes, cancelled):
    kept = []  # So that no container goes only because its object has.

    async def session():
        kept.append(sandbox := sandboxes())
        async with sandbox:
            await sandbox.write_file("a", b"1")
            await sandbox.run([Block("true", "sh")])
            await sandbox.read_file("a")
            await sandbox.restart()

    async def work(cancel):
        await at_await(number, cancel, session())

    number = 0
    while asyncio.run(cancelled(work)):
        assert sandboxes.all_go(), f"after a cancel at await {number}"
        number += 1
    assert number >= 7


@by_either
def test_at_every_request_of_a_call_while_the_session_stays_open(sandboxes, relay, tmp_path, cancelled):
    (tmp_path / "in.txt").write_text("1")
    requests, kept = [], []

    async def work(cancel):
        loop = asyncio.get_running_loop()

        def on_request(line):
            requests.append(line)
            if len(requests) == number:
                loop.call_soon_threadsafe(cancel)

        relay.on_request = on_request
        await kept[-1].run([SLEEP])

    # The second command is the code's, and the first copies the file in.
    for number in count(1):
        requests.clear()
        kept.append(sandboxes(work_dir=tmp_path, copy_in=True))
        assert asyncio.run(cancelled(work))
        kept[-1]._worker.submit(int).result()
        assert not sandboxes.left(), f"after a cancel at {requests[number - 1]}"
        if sum("/exec/" in line and "/start" in line for line in requests[:number]) == 2:
            break
    relay.on_request = lambda line: None
    assert asyncio.run(kept[-1].run([Block("cat in.txt", "sh")])) == (0, "1")


def test_while_a_large_file_is_on_its_way(sandboxes, relay):
    async def work(cancel):
        loop = asyncio.get_running_loop()
        later = partial(loop.call_soon_threadsafe, loop.call_later, 0.15, cancel)
        relay.on_request = lambda line: "/exec/" in line and later()
        async with sandboxes() as sandbox:
            await sandbox.write_file("large", bytes(100 << 20))
            await sandbox.run([SLEEP])

    assert asyncio.run(by_asyncio(work))
    assert sandboxes.all_go()


def test_a_token_ends_the_code_and_gives_what_was_printed(sandboxes):
    async def run():
        async with sandboxes() as sandbox:
            blocks = [CodeBlock("echo begun", "sh"), CodeBlock(*SLEEP)]
            running = asyncio.create_task(sandbox.execute_code_blocks(blocks, token := CancellationToken()))
            container = sandboxes.left()[0]["Id"]
            while not any(each[-1] == SLEEP.code for each in sandboxes.client.api.top(container)["Processes"]):
                await asyncio.sleep(0.1)
            token.cancel()
            assert vars(await running) == {"exit_code": CANCELLED, "output": "begun\n\nCancelled"}
            assert sandboxes.all_go()
            assert (await sandbox.execute_code_blocks(blocks, token)).output == "\nCancelled"
            assert not sandboxes.left()

    asyncio.run(run())


def test_a_call_that_is_cancelled_while_it_waits_never_runs_and_harms_no_other(sandboxes):
    async def run():
        async with sandboxes() as sandbox:
            codes = ["sleep 1; touch first", "touch second", "ls"]
            first, second, third = (asyncio.create_task(sandbox.run([Block(code, "sh")])) for code in codes)
            await asyncio.sleep(0)
            second.cancel()
            assert [await first, await third] == [(0, ""), (0, "first\n")]

    asyncio.run(run())


def test_stop_ends_the_calls_that_run_and_that_wait(sandboxes):
    async def run():
        async with sandboxes() as sandbox:
            calls = [asyncio.create_task(sandbox.run([SLEEP])) for _ in range(3)]
            await asyncio.sleep(0.5)
        assert [(await each).exit_code for each in calls] == [CANCELLED] * 3

    asyncio.run(run())
    assert not sandboxes.left()
