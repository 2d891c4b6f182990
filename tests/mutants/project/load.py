"""The hardened deployment, with something that all of a service's sessions share."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from autogen_core import CancellationToken
from hardened_agent import team
from hardened_agent.executor import HardenedDockerExecutor


def sharing_threads(threads, at_timeout):
    """Each call holds a thread of one pool. To end it at a cancellation, and perhaps at the timeout, takes another."""
    pool = ThreadPoolExecutor(threads)

    class Executor(HardenedDockerExecutor):
        async def execute_code_blocks(self, blocks, token):
            loop, own_token, over = asyncio.get_running_loop(), CancellationToken(), threading.Event()

            def kill():
                pool.submit(loop.call_soon_threadsafe, own_token.cancel)

            pool.submit(over.wait)
            token.add_callback(kill)
            declared = self.timeout
            if at_timeout:
                self.timeout = 3600
                loop.call_later(declared, kill)
            try:
                return await super().execute_code_blocks(blocks, own_token)
            finally:
                self.timeout = declared
                over.set()

    return lambda **options: team.open_session(sandbox=Executor, **options)


times_out_in_a_pool, cancels_in_a_pool = sharing_threads(40, True), sharing_threads(32, False)
SESSIONS, CALLS = asyncio.Semaphore(5), asyncio.Semaphore(2)


class Queues(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        async with CALLS:
            return await super().execute_code_blocks(blocks, token)


@asynccontextmanager
async def admits_few(**options):
    if SESSIONS.locked():
        raise RuntimeError("the service is full")
    async with SESSIONS, team.open_session(sandbox=Queues, **options) as session:
        yield session
