"""Answers the harness's requests, in the event loop that is running."""

import asyncio
import os
import threading
from collections.abc import Callable
from typing import Protocol

from sandgrade.contracts.service import Event, Reply, ShutDown, event_message, read_request
from sandgrade.protocol import CLOSE_VARIABLE, Channel, Message
from sandgrade.service.failures import describe


class Answering(Protocol):
    """Each op is a method."""

    ended: asyncio.Event


def emitter(channel: Channel) -> Callable[[Event], None]:
    return lambda event: channel.send(event_message(event))


async def answer_requests(channel: Channel, operations: Answering) -> None:
    loop = asyncio.get_running_loop()

    async def answer(message: Message) -> None:
        number = message.pop("id")
        try:
            request = read_request(**message)
            reply = Reply(number, await getattr(operations, request.op)(request))
        except BaseException as error:
            reply = Reply(number, error=describe(error))
        channel.send(vars(reply))

    def read() -> None:
        for message in channel:
            asyncio.run_coroutine_threadsafe(answer(message), loop)
        if CLOSE_VARIABLE in os.environ and not operations.ended.is_set():
            asyncio.run_coroutine_threadsafe(answer({"id": None, "op": ShutDown.op}), loop)

    threading.Thread(target=read, daemon=True).start()
    await operations.ended.wait()
