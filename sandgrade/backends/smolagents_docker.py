import asyncio
import socket
from typing import Any

from sandgrade.backends import JUPYTER_IMAGE, Backend, Execution, Sandbox, require_language


class DockerExecutor(Sandbox):
    """The library has no timeout to set."""

    def __init__(self, **options: Any) -> None:
        import smolagents

        class Patient(smolagents.DockerExecutor):  # type: ignore[misc]
            def _wait_for_server(self, token: str) -> None:
                """The library gives its gateway ten seconds to start, which a busy machine does not meet."""
                for _ in range(5):
                    super()._wait_for_server(token)

        # The default port is fixed, and would allow one session at a time.
        options.setdefault("port", _free_port())
        self._executor = Patient(logger=smolagents.AgentLogger(smolagents.LogLevel.OFF), **options)

    async def execute(self, code: str, language: str) -> Execution:
        from smolagents import AgentError

        require_language(language, "python")
        try:
            return Execution(0, (await asyncio.to_thread(self._executor, code)).logs)
        except AgentError as error:
            await asyncio.to_thread(self._let_the_kernel_recover)
            return Execution(1, str(error))

    def _let_the_kernel_recover(self) -> None:
        """The library reports an error while the kernel still drops what it is sent. No model is that quick."""
        for _ in range(10):
            if self._executor("print('ready')").logs:
                return

    async def stop(self) -> None:
        await asyncio.to_thread(self._executor.cleanup)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


BACKEND = Backend(
    "smolagents DockerExecutor",
    DockerExecutor,
    {
        "additional_imports": [],
        "image_name": JUPYTER_IMAGE,
        "build_new_image": False,
        # As in the image that the library would build.
        "container_run_kwargs": {"user": "root"},
    },
    requirements=("smolagents[docker]==1.26.0",),
    preload=("smolagents",),
    long_waits=True,
)
