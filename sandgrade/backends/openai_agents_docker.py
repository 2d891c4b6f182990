import io
from pathlib import Path
from typing import Any
from uuid import uuid4

from sandgrade.backends import SANDBOX_IMAGE, TIMED_OUT, TIMEOUT_SECONDS, Backend, Execution, Sandbox


class DockerSandboxClient(Sandbox):
    def __init__(self, timeout: float, **options: Any) -> None:
        import docker
        from agents import set_tracing_disabled
        from agents.sandbox.sandboxes import docker as sandboxes

        # Tracing would post to OpenAI.
        set_tracing_disabled(True)
        self.timeout = timeout
        self._client = sandboxes.DockerSandboxClient(docker.from_env())
        self._options = sandboxes.DockerSandboxClientOptions(**options)

    async def start(self) -> None:
        self._session = await self._client.create(options=self._options)
        await self._session.start()

    async def execute(self, code: str, language: str) -> Execution:
        from agents.sandbox.errors import ExecTimeoutError

        # At a timeout the library looks for the command line with pkill, which finds a script but not inline code.
        script = Path(f"script_{uuid4().hex}")
        await self._session.write(script, io.BytesIO(code.encode()))
        program = "python3" if language == "python" else language
        try:
            result = await self._session.exec(program, script, shell=False, timeout=self.timeout)
        except ExecTimeoutError:
            return TIMED_OUT
        return Execution(result.exit_code, (result.stdout + result.stderr).decode(errors="replace"))

    async def stop(self) -> None:
        await self._session.aclose()
        await self._client.delete(self._session)


BACKEND = Backend(
    "OpenAI Agents SDK DockerSandboxClient",
    DockerSandboxClient,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("openai-agents[docker]==0.28.0",),
    preload=("agents.sandbox.sandboxes.docker",),
)
