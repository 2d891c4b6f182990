import asyncio
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from sandgrade.backends import TIMEOUT_SECONDS, Execution, Sandbox


class CommandSandbox(Sandbox):
    """Any program that reads code on its standard input. At the timeout, its process group is killed."""

    def __init__(self, command: Sequence[str], timeout: float | None = TIMEOUT_SECONDS, cwd: str | None = None) -> None:
        self.command = command
        self.timeout = timeout
        self.cwd = cwd

    async def execute(self, code: str, language: str) -> Execution:
        process = await asyncio.create_subprocess_exec(
            *self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self.cwd,
            start_new_session=True,
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(code.encode()), self.timeout)
        except asyncio.TimeoutError:
            return Execution(124, "Timeout")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return Execution(await process.wait(), output.decode(errors="replace"))
