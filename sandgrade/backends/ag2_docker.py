from typing import Any

from sandgrade.backends import SANDBOX_IMAGE, TIMEOUT_SECONDS, Backend, Execution, Sandbox


class DockerEnvironment(Sandbox):
    def __init__(self, timeout: float, **options: Any) -> None:
        from ag2.extensions import docker
        from ag2.tools.sandbox.adapter import CodeAdapter

        self.timeout = timeout
        self._environment = docker.DockerEnvironment(timeout=timeout, **options)
        # What AG2's SandboxCodeTool runs a model's code with.
        self._runner = CodeAdapter(self._environment)

    async def start(self) -> None:
        async with self._environment.open():
            pass

    async def execute(self, code: str, language: str) -> Execution:
        result = await self._runner.run(code, language)
        return Execution(result.exit_code, result.output)

    async def stop(self) -> None:
        await self._environment.aclose()


BACKEND = Backend(
    "AG2 DockerEnvironment",
    DockerEnvironment,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("ag2==1.2.1", "docker"),
    preload=("ag2.extensions.docker", "ag2.tools.sandbox.adapter"),
)
