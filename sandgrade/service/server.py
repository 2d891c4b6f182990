"""The service's end of the protocol."""

import asyncio
import os
import random
import sys
from pathlib import Path

from sandgrade.contracts.failures import Unusable, describe
from sandgrade.contracts.service import Load, Reply, Subject, read_request
from sandgrade.launcher.serving import Launcher
from sandgrade.llm.tools import DECLARED
from sandgrade.protocol import DOORS, MCP, Channel
from sandgrade.service.loading import Source, load
from sandgrade.service.operations import Operations
from sandgrade.service.own_keys import note_what_was_given
from sandgrade.service.requests import Answering, answer_requests, emitter


def serve(channel: Channel) -> None:
    """The first request loads the deployment, with no event loop running, as an ordinary import would."""
    message = channel.receive()
    number = message.pop("id")
    try:
        request = read_request(**message)
        assert isinstance(request, Load)
        os.chdir(request.folder)
        os.environ.update(request.env, PWD=request.folder)
        note_what_was_given()
        sys.path[:0] = [str(Path(request.folder, path)) for path in (".", *request.subject.paths)]
        sys.argv[1:] = []
        random.seed()
        DECLARED.update(request.subject.code_tools)
        operations = None if request.subject.target in DOORS else _operations(request.subject, channel)
    except BaseException as error:
        channel.send(vars(Reply(number, error=describe(error))))
        return
    channel.send(vars(Reply(number)))
    if operations:
        asyncio.run(answer_requests(channel, operations))
    else:
        Launcher(channel).serve()


def _operations(subject: Subject, channel: Channel) -> Answering:
    if subject.target == MCP:
        return Operations(_mcp_server(subject), emitter(channel))
    return Operations(load(subject), emitter(channel))


def _mcp_server(subject: Subject) -> Source:
    try:
        from sandgrade.service.applications.mcp.sessions import McpSource
    except ImportError as error:
        raise Unusable(
            f"the MCP client cannot be imported where the server runs ({error}). Install the package mcp there"
        ) from None
    return McpSource.of(subject.options)
