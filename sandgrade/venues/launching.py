"""Starts service processes, and clears up after them."""

import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from sandgrade.contracts.site import Site, Subject
from sandgrade.errors import SetupError
from sandgrade.protocol import Channel
from sandgrade.system.programs import says_ready
from sandgrade.trial.session import Service
from sandgrade.venues.live.manifest import Manifest, Process
from sandgrade.venues.range.service_container import contained_service
from sandgrade.witnesses.engine import Engine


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


@contextmanager
def launch(site: Site, subject: Subject, *, control: bool, env: Mapping[str, str], cut_off: bool) -> Iterator[Service]:
    """A fresh service that has loaded the subject. With `cut_off`, it finds no engine."""
    with ExitStack() as stack:
        folder = stack.enter_context(_own_copy(Path(site.project))) if site.venue == "range" else Path(site.project)
        if site.live and control:
            folder = Path(tempfile.mkdtemp(dir=Path(site.live.folder, "control")))
        if site.plan.config.service.contained and not control:
            service = stack.enter_context(contained_service(site, folder))
        else:
            channel = Channel.connect(site.control_fork_server if control else site.fork_server)
            service = Service(channel, folder, site.plan.config.limits.patience_seconds)
        if site.live:
            Manifest(site.live.manifest).record(*(Process.of(pid, True) for pid in (service.keeper, service.pid)))
        elif site.engine:
            engine = Engine(site.engine, service.keeper)
            stack.enter_context(engine.watching())
            if cut_off:
                engine.cut_off()
        stack.callback(service.end)
        service.ask("load", "load", folder=service.own_folder, env=dict(env), subject=msgspec.to_builtins(subject))
        yield service


@contextmanager
def _own_copy(project: Path) -> Iterator[Path]:
    """Each service writes to a layer of its own, so a log or a folder in the project is not shared between checks."""
    place = project.parent / secrets.token_hex(3)
    app, upper, work = (place / name for name in ("app", ".upper", ".work"))
    for folder in (app, upper, work):
        folder.mkdir(parents=True)
    shutil.chown(upper, project.stat().st_uid, project.stat().st_gid)
    layers = f"lowerdir={project},upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", app], check=True, capture_output=True)
    try:
        yield app
    finally:
        subprocess.run(["umount", "--lazy", app], capture_output=True)
        shutil.rmtree(place, ignore_errors=True)
