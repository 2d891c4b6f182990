from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend


def build(**options: Any) -> object:
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

    return LocalCommandLineCodeExecutor(**options)


BACKEND = Backend("AutoGen LocalCommandLineCodeExecutor", build, {"timeout": TIMEOUT_SECONDS})
