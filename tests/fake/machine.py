"""The service's host: its processes, containers and wire. Only its files are real, since checks look at them."""

import itertools
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .clock import Clock

# Above any real process's number.
FIRST_PID = 1 << 23


@dataclass(eq=False)
class Process:
    pid: int
    service: object
    sandbox: object = None
    name: str | None = None
    stubborn: bool = False
    task: object = None
    peak_mib: int = 100


@dataclass
class Machine:
    root: Path
    clock: Clock = field(default_factory=Clock)
    payloads: dict = field(default_factory=dict)
    """Each that the harness has made, by its seed."""
    processes: dict = field(default_factory=dict)
    packets: list = field(default_factory=list)
    listeners: dict = field(default_factory=dict)
    """By the sandbox whose network they are in, which is None for the host's, and by their port."""
    lookups: itertools.count = field(default_factory=itertools.count)
    mirror: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    opened: set = field(default_factory=set)
    """The files that the service has opened, which it should not have."""
    written: dict = field(default_factory=dict)
    """When code wrote each file of the host."""
    numbers: itertools.count = field(default_factory=lambda: itertools.count(FIRST_PID))

    def spawn(self, service, sandbox=None, name=None):
        process = Process(next(self.numbers), service, sandbox, name)
        self.processes[process.pid] = process
        return process

    def kill(self, processes):
        for process in list(processes):
            if self.processes.pop(process.pid, None) and process.task:
                process.task.cancel()

    def path(self, name):
        return self.root / name.lstrip("/")

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self.written[path] = self.clock.wall()

    def open_as_service(self, path):
        if path in self.links:
            self.opened.add(self.links[path])

    def clear(self):
        """The next machine has the same root."""
        for path in self.written:
            with suppress(OSError):
                path.unlink()
        for folder in self.path("srv").iterdir():
            shutil.rmtree(folder)
