"""Answers the harness's requests, in the event loop that is running."""

import asyncio
import os
import threading
from typing import Protocol

from sandgrade.protocol import CLOSE_VARIABLE, Channel, Message
from sandgrade.service.failures import describe


class Answering(Protocol):
    """Each op is a method."""

    ended: asyncio.Event


async def answer_requests(channel: Channel, operations: Answering) -> None:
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
        if CLOSE_VARIABLE in os.environ and not operations.ended.is_set():
            asyncio.run_coroutine_threadsafe(answer({"id": None, "op": "shut_down"}), loop)

    threading.Thread(target=read, daemon=True).start()
    await operations.ended.wait()
