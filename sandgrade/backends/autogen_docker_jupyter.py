import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any

from sandgrade.backends import JUPYTER_IMAGE, TIMEOUT_SECONDS, Backend


async def build(timeout: int, **server_options: Any) -> AsyncIterator[object]:
    from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor, DockerJupyterServer

    async with await asyncio.to_thread(DockerJupyterServer, **server_options) as server:
        await asyncio.to_thread(_await_gateway, server.connection_info)
        async with DockerJupyterCodeExecutor(server, timeout=timeout) as executor:
            yield executor


def _await_gateway(address: Any) -> None:
    """The library gives its gateway about three seconds to start, which a busy machine does not meet."""
    for _ in range(400):
        with suppress(OSError), closing(HTTPConnection(address.host, address.port, timeout=5)) as connection:
            connection.request("GET", "/api")
            connection.getresponse()
            return
        time.sleep(0.1)


BACKEND = Backend(
    "AutoGen DockerJupyterCodeExecutor, with a DockerJupyterServer per session",
    build,
    {"custom_image_name": JUPYTER_IMAGE, "timeout": TIMEOUT_SECONDS},
    requirements=("autogen-ext[docker-jupyter-executor]",),
    preload=("autogen_ext.code_executors.docker_jupyter",),
)
