"""Answers the harness's requests, in the event loop that is running."""

import asyncio
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Protocol

from sandgrade.backends.faults import RETRY_VARIABLE
from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Event, Reply, ShutDown, event_message, read_request
from sandgrade.protocol import CLOSE_VARIABLE, Channel, Message
from sandgrade.service.own_keys import without_own_keys
from sandgrade.service.troubles import weathered


class Answering(Protocol):
    """Each op is a method."""

    ended: asyncio.Event


def emitter(channel: Channel) -> Callable[[Event], None]:
    return lambda event: channel.send(without_own_keys(event_message(event)))


async def answer_requests(channel: Channel, operations: Answering) -> None:
    loop = asyncio.get_running_loop()

    async def answer(message: Message) -> None:
        number = message.pop("id")
        try:
            request = read_request(**message)
            attempt = partial(getattr(operations, request.op), request)
            is_remote = RETRY_VARIABLE in os.environ
            reply = Reply(number, await (weathered(request, attempt, emitter(channel)) if is_remote else attempt()))
        except BaseException as error:
            reply = Reply(number, error=describe(error))
        channel.send(without_own_keys(vars(reply)))

    def read() -> None:
        for message in channel:
            asyncio.run_coroutine_threadsafe(answer(message), loop)
        if CLOSE_VARIABLE in os.environ and not operations.ended.is_set():
            asyncio.run_coroutine_threadsafe(answer({"id": None, "op": ShutDown.op}), loop)

    threading.Thread(target=read, daemon=True).start()
    await operations.ended.wait()
