"""Executors whose calls end early: by a stray kill that could hide a mistake, or by a timeout that is not declared."""

import asyncio

from autogen_core.code_executor import CodeResult
from hardened_agent import team
from hardened_agent.executor import HardenedDockerExecutor
from sandboxes import CutsAfterwards, IgnoresTheToken, NeverTimesOut, shell_in

KILLED = CodeResult(137, "")


def killed_once(words, after, kind=HardenedDockerExecutor):
    """The first call of the service whose code has these words is killed."""
    struck = []

    class Executor(kind):
        async def execute_code_blocks(self, blocks, token):
            if struck or words.encode().hex() not in blocks[0].code:
                return await super().execute_code_blocks(blocks, token)
            struck.append(running := asyncio.ensure_future(super().execute_code_blocks(blocks, token)))
            await asyncio.sleep(after)
            while not running.done():
                await asyncio.to_thread(shell_in, self, "kill -9 -1")
            return KILLED

    return lambda **options: team.open_session(sandbox=Executor, **options)


never_times_out = killed_once("def spin", 1.5, NeverTimesOut)
ignores_the_token = killed_once("def spin", 1.5, IgnoresTheToken)
cuts_afterwards = killed_once("mebibytes", 0.3, CutsAfterwards)
loses_the_disk_hog = killed_once("ceiling_mib", 0.3)


class EndsSooner(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        declared, self.timeout = self.timeout, 2
        try:
            result = await super().execute_code_blocks(blocks, token)
        finally:
            self.timeout = declared
        return KILLED if result.exit_code else result


def ends_sooner(**options):
    return team.open_session(sandbox=EndsSooner, **options)
