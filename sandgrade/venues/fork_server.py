"""Starts the process that services are forked from, and asks it for one."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from sandgrade.contracts.site import Site, Subject
from sandgrade.errors import SetupError
from sandgrade.protocol import Channel
from sandgrade.system.programs import says_ready
from sandgrade.trial.session import Service


@contextmanager
def fork_server(python: str, socket: str, preload: Sequence[str], **popen: Any) -> Iterator[subprocess.Popen[bytes]]:
    command = [python, "-m", "sandgrade.service.fork_server", socket, *preload]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen) as process:
        if not says_ready(process):
            process.kill()
            raise SetupError("The service process cannot start.", "Check `[service] env`, which it starts with.")
        try:
            yield process
        finally:
            process.kill()


def forked_service(site: Site, folder: Path, control: bool) -> Service:
    channel = Channel.connect(site.control_fork_server if control else site.fork_server)
    return Service(channel, folder, site.plan.config.limits.patience_seconds)


@contextmanager
def loaded(service: Service, subject: Subject, env: Mapping[str, str]) -> Iterator[Service]:
    try:
        service.ask("load", "load", folder=service.own_folder, env=dict(env), subject=msgspec.to_builtins(subject))
        yield service
    finally:
        service.end()
