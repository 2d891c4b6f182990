import venv
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend


def build(**options: Any) -> Iterator[object]:
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

    with TemporaryDirectory(prefix="venv-") as folder:
        builder = venv.EnvBuilder(symlinks=True)
        builder.create(folder)
        yield LocalCommandLineCodeExecutor(virtual_env_context=builder.ensure_directories(folder), **options)


BACKEND = Backend(
    "AutoGen LocalCommandLineCodeExecutor, with a virtual environment per session", build, {"timeout": TIMEOUT_SECONDS}
)
