"""Many sessions at once. Only a timeout or a cancel can end their code."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest

from sandgrade.hardened.hardened_agent.calls import TIMED_OUT
from sandgrade.hardened.hardened_agent.commands import CommandSandbox
from sandgrade.hardened.hardened_agent.gate import Gate
from sandgrade.hardened.hardened_agent.sandbox import Block

SLEEP = Block("sleep 600", "sh")


@asynccontextmanager
async def a_full_pool():
    """As other parts of a service can make it. Whatever needs the event loop's pool now waits for ever."""
    loop, over = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, over.wait)
    try:
        async with asyncio.timeout(300):
            yield
    finally:
        over.set()


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.1)


@pytest.mark.range
def test_sixteen_sessions_all_time_out_with_no_use_of_the_loops_pool(sandboxes):
    async def session():
        async with sandboxes(timeout=2) as sandbox:
            return (await sandbox.run([SLEEP])).exit_code

    async def run():
        async with a_full_pool():
            return await asyncio.gather(*(session() for _ in range(16)))

    assert asyncio.run(run()) == [TIMED_OUT] * 16
    assert not sandboxes.left()


@pytest.mark.range
def test_a_timeout_ends_code_while_the_event_loop_is_blocked(sandboxes):
    async def run():
        async with sandboxes(timeout=0.5) as sandbox:
            running = asyncio.create_task(sandbox.run([SLEEP]))
            await asyncio.sleep(0)
            assert sandboxes.all_go()
            assert (await running).exit_code == TIMED_OUT

    asyncio.run(run())


@pytest.mark.range
def test_the_users_of_one_fresh_command_sandbox_do_not_wait_for_each_other(sandboxes):
    sandbox = sandboxes(CommandSandbox, fresh=True)

    async def run():
        async with a_full_pool():
            sleepers = [asyncio.create_task(sandbox.execute_async(*SLEEP)) for _ in range(3)]
            await until(lambda: len(sandboxes.left()) == 3)
            assert await sandbox.execute_async("print(42)", "python") == (0, "42\n")
            for each in sleepers:
                each.cancel()
            await asyncio.wait(sleepers)

    asyncio.run(run())
    assert sandboxes.all_go()


@pytest.mark.range
def test_calls_on_one_sandbox_take_turns_in_order(sandboxes):
    async def run():
        async with sandboxes() as sandbox:
            await asyncio.gather(*(sandbox.run([Block(f"echo {number} >>log", "sh")]) for number in range(4)))
            return await sandbox.read_file("log")

    assert asyncio.run(run()) == b"0\n1\n2\n3\n"


def test_questions_that_wait_for_people_do_not_use_the_loops_pool():
    all_are_asked = threading.Barrier(16, timeout=60)
    gate = Gate(lambda code: all_are_asked.wait() >= 0)

    async def run():
        async with a_full_pool():
            return await asyncio.gather(*(gate.decide([SLEEP]) for _ in range(16)))

    assert asyncio.run(run()) == [(True, "a person said yes")] * 16
