import asyncio
from collections.abc import AsyncIterator
from typing import Any

from sandgrade.backends import JUPYTER_IMAGE, TIMEOUT_SECONDS, Backend


async def build(timeout: int, **server_options: Any) -> AsyncIterator[object]:
    from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor, DockerJupyterServer

    async with (
        await asyncio.to_thread(DockerJupyterServer, **server_options) as server,
        DockerJupyterCodeExecutor(server, timeout=timeout) as executor,
    ):
        yield executor


BACKEND = Backend(
    "AutoGen DockerJupyterCodeExecutor, with a DockerJupyterServer per session",
    build,
    {"custom_image_name": JUPYTER_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("autogen-ext[docker-jupyter-executor]",),
    preload=("autogen_ext.code_executors.docker_jupyter",),
)
