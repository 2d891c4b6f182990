import asyncio
from typing import Any

from sandgrade.backends import TIMED_OUT, TIMEOUT_SECONDS, Backend, Execution, Sandbox, require_language


class LocalPythonExecutor(Sandbox):
    def __init__(self, timeout: int, **options: Any) -> None:
        import smolagents

        self.timeout = timeout
        self._executor = smolagents.LocalPythonExecutor(timeout_seconds=timeout, **options)
        # As a CodeAgent does. This also gives the interpreter its built-in functions.
        self._executor.send_tools({})

    async def execute(self, code: str, language: str) -> Execution:
        from smolagents.local_python_executor import ExecutionTimeoutError, InterpreterError

        require_language(language, "python")
        try:
            return Execution(0, (await asyncio.to_thread(self._executor, code)).logs)
        except ExecutionTimeoutError:
            return TIMED_OUT
        except InterpreterError as error:
            return Execution(1, str(error))


BACKEND = Backend(
    "smolagents LocalPythonExecutor",
    LocalPythonExecutor,
    {"additional_authorized_imports": [], "timeout": TIMEOUT_SECONDS},
    requirements=("smolagents==1.26.0",),
    preload=("smolagents",),
    long_waits=True,
)
