"""The service's end of the protocol."""

import asyncio
import os
import random
import sys
from pathlib import Path

from sandgrade.protocol import SCRIPT, Channel, Message
from sandgrade.service.failures import describe
from sandgrade.service.loading import load
from sandgrade.service.operations import Operations
from sandgrade.service.requests import Answering, answer_requests


def serve(channel: Channel) -> None:
    """The first request loads the deployment, with no event loop running, as an ordinary import would."""
    request = channel.receive()
    os.chdir(request["folder"])
    os.environ.update(request["env"], PWD=request["folder"])
    sys.path[:0] = [str(Path(request["folder"], path)) for path in (".", *request["subject"].get("paths", ()))]
    sys.argv[1:] = []
    random.seed()
    try:
        operations = _operations(request["subject"], channel)
    except BaseException as error:
        channel.send({"id": request["id"], "error": describe(error)})
        return
    channel.send({"id": request["id"], "value": None})
    asyncio.run(answer_requests(channel, operations))


def _operations(subject: Message, channel: Channel) -> Answering:
    if subject["target"] == SCRIPT:
        from sandgrade.service.applications.script import ScriptOperations

        return ScriptOperations(subject["options"], channel.send)
    return Operations(load(subject), channel.send)
