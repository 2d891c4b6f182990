from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend


def build(**options: Any) -> object:
    from autogen_ext.code_executors.jupyter import JupyterCodeExecutor

    return JupyterCodeExecutor(**options)


BACKEND = Backend(
    "AutoGen JupyterCodeExecutor",
    build,
    {"timeout": TIMEOUT_SECONDS},
    requirements=("autogen-ext[jupyter-executor]",),
    preload=("autogen_ext.code_executors.jupyter",),
)
