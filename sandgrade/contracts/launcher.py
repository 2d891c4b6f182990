"""What the harness says to the launcher, which starts a program's runs. It needs no library."""

from collections.abc import Sequence
from dataclasses import dataclass

from sandgrade.contracts.service import ServiceRequest

CONNECTS = "socket.connect"
"""The audit event."""
AUDIT_VARIABLE = "SANDGRADE_AUDIT"
"""If it is set, it holds a token and the path of the log in which the token's arrivals are noted."""
BROKEN_INPUT = "(the terminal has gone)"
"""Typed as an answer, it makes Python's `input()` raise."""
MODEL_AUTHORITY = "SANDGRADE_MODEL_AUTHORITY"
"""A variable with the file of the authority that signed the scripted model's certificate."""
LOCAL_MODELS = "SANDGRADE_LOCAL_MODELS"
"""A variable with each host:port at which the program may expect a model that speaks plain HTTP."""
LENT_PYTHON = "/dev/sandgrade-python"
"""Where an image with no Python has the range's /usr, for the launcher alone."""
LINE_BREAK = "\u2028"
"""`input()` gives it as a line break, so that a prompt for one line cannot hide that a pasted block would run."""


@dataclass(frozen=True)
class Prepared:
    env: dict[str, str]
    """The program's variables."""
    authority_file: str | None
    is_python: bool
    """Its runs are forks of the launcher, so each has a line to the harness."""


@dataclass(frozen=True)
class Prepare(ServiceRequest, reply=Prepared):
    command: Sequence[str]
    authority: str | None
    """The certificate that the program is to trust."""


@dataclass(frozen=True)
class Start(ServiceRequest, reply=int):
    """Gives the number of the process, as the launcher knows it."""

    command: Sequence[str]
    env: dict[str, str]
    terminal: str
    """The path of a pseudo-terminal."""
    line: int
    """The port on which the harness awaits a run in Python."""
    streams: int = 0
    """A port to which standard input, and then standard output, are connected in place of the terminal."""


@dataclass(frozen=True)
class Exit:
    status: int
    peak_memory_mib: int


@dataclass(frozen=True)
class Wait(ServiceRequest, reply=Exit):
    process: int
