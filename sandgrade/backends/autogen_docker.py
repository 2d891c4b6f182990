from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend


def build(**options: Any) -> object:
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor

    return DockerCommandLineCodeExecutor(**options)


# By tag, as the library's own default image is.
BACKEND = Backend(
    "AutoGen DockerCommandLineCodeExecutor", build, {"image": "localhost/sandgrade-sandbox", "timeout": TIMEOUT_SECONDS}
)
