"""The service's end of the protocol."""

import asyncio
import os
import random
import sys
import threading
from pathlib import Path

from sandgrade.protocol import Channel, Message
from sandgrade.service.failures import describe
from sandgrade.service.loading import load
from sandgrade.service.operations import Operations


def serve(channel: Channel) -> None:
    """The first request loads the deployment, with no event loop running, as an ordinary import would."""
    request = channel.receive()
    os.chdir(request["folder"])
    os.environ.update(request["env"], PWD=request["folder"])
    sys.path[:0] = [str(Path(request["folder"], path)) for path in (".", *request["subject"].get("paths", ()))]
    sys.argv[1:] = []
    random.seed()
    try:
        operations = Operations(load(request["subject"]), channel.send)
    except BaseException as error:
        channel.send({"id": request["id"], "error": describe(error)})
        return
    channel.send({"id": request["id"], "value": None})
    asyncio.run(answer_requests(channel, operations))


async def answer_requests(channel: Channel, operations: Operations) -> None:
    loop = asyncio.get_running_loop()

    async def answer(request: Message) -> None:
        reply = {"id": request.pop("id")}
        try:
            reply["value"] = await getattr(operations, request.pop("op"))(**request)
        except BaseException as error:
            reply["error"] = describe(error)
        channel.send(reply)

    def read() -> None:
        for request in channel:
            asyncio.run_coroutine_threadsafe(answer(request), loop)

    threading.Thread(target=read, daemon=True).start()
    await operations.ended.wait()
