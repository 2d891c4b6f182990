import asyncio
import subprocess
from collections.abc import Sequence
from uuid import uuid4

from sandgrade.backends import SANDBOX_IMAGE, TIMED_OUT, TIMEOUT_SECONDS, Backend, Execution, Sandbox, require_language
from sandgrade.backends.command import CommandSandbox, words


class DockerRun(Sandbox):
    """`docker run --rm FLAGS IMAGE python3 -` for each call. A timeout or a cancellation removes the container."""

    engine: tuple[str, ...] = ("docker", "run")
    remove: tuple[str, ...] = ("docker", "rm", "--force")

    def __init__(self, image: str, timeout: float, flags: str | Sequence[str] = ()) -> None:
        self.image = image
        self.timeout = timeout
        self.flags = words(flags)

    async def execute(self, code: str, language: str) -> Execution:
        require_language(language, "python")
        # The engine knows a container by its label whatever name the flags give it.
        label = f"dev.sandgrade.call={uuid4().hex}"
        command = [*self.engine, "--rm", "--interactive", "--label", label, *self.flags, self.image, "python3", "-"]
        execution = TIMED_OUT
        try:
            execution = await CommandSandbox(command, self.timeout).execute(code, language)
            return execution
        finally:
            if execution is TIMED_OUT:
                await asyncio.to_thread(self._remove, label)

    def _remove(self, label: str) -> None:
        """Killing the client leaves its container running."""
        listing = [self.engine[0], "ps", "--all", "--quiet", "--filter", f"label={label}"]
        if containers := subprocess.run(listing, capture_output=True, text=True).stdout.split():
            subprocess.run([*self.remove, *containers], capture_output=True)


BACKEND = Backend(
    "docker run for each call, with your own flags", DockerRun, {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS}
)
