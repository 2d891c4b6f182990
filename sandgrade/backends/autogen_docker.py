from typing import Any

from sandgrade.backends import SANDBOX_IMAGE, TIMEOUT_SECONDS, Backend


def build(**options: Any) -> object:
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor

    return DockerCommandLineCodeExecutor(**options)


BACKEND = Backend(
    "AutoGen DockerCommandLineCodeExecutor",
    build,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
    preload=("autogen_ext.code_executors.docker",),
)
