import shlex
from typing import Any

from sandgrade.backends import SANDBOX_IMAGE, TIMEOUT_SECONDS, Backend, Execution, Sandbox


class DockerShellTool(Sandbox):
    def __init__(self, timeout: float, **options: Any) -> None:
        from agent_framework_tools import shell

        self.timeout = timeout
        self._tool = shell.DockerShellTool(timeout=timeout, **options)

    async def start(self) -> None:
        await self._tool.start()

    async def execute(self, code: str, language: str) -> Execution:
        program = "python3" if language == "python" else language
        result = await self._tool.run(shlex.join([program, "-c", code]))
        return Execution(result.exit_code, result.stdout + result.stderr)

    async def stop(self) -> None:
        await self._tool.close()


BACKEND = Backend(
    "Microsoft Agent Framework DockerShellTool",
    DockerShellTool,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("agent-framework-tools==1.0.0b261112",),
    preload=("agent_framework_tools.shell",),
)
