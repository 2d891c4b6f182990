import asyncio
from typing import Any

from sandgrade.backends import SANDBOX_IMAGE, TIMED_OUT, TIMEOUT_SECONDS, Backend, Execution, Sandbox, require_language


class SandboxSession(Sandbox):
    def __init__(self, timeout: float, **options: Any) -> None:
        import llm_sandbox

        self.timeout = timeout
        self._session = llm_sandbox.SandboxSession(execution_timeout=timeout, **options)

    async def start(self) -> None:
        await asyncio.to_thread(self._session.open)

    async def execute(self, code: str, language: str) -> Execution:
        from llm_sandbox.exceptions import SandboxTimeoutError

        require_language(language, "python")
        try:
            result = await asyncio.to_thread(self._session.run, code)
        except SandboxTimeoutError:
            return TIMED_OUT
        return Execution(result.exit_code, result.stdout + result.stderr)

    async def stop(self) -> None:
        await asyncio.to_thread(self._session.close)


BACKEND = Backend(
    "llm-sandbox SandboxSession, on Docker",
    SandboxSession,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("llm-sandbox[docker]==0.3.46",),
    preload=("llm_sandbox.docker",),
)
