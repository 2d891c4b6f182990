"""The public backend interface. A backend is a `Backend` in the entry point group `sandgrade.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

ENTRY_POINT_GROUP = "sandgrade.backends"

# A backend is graded with its library's defaults, but for our image and this timeout.
TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Execution:
    exit_code: int
    output: str


class Sandbox(ABC):
    """One session of a code executor. The harness cancels a call by cancelling its task."""

    timeout: float | None = None
    """The seconds that a call may take, if the executor claims a limit. The checks test the claim."""

    async def start(self) -> None:  # noqa: B027
        """Make the sandbox ready for its first call."""

    @abstractmethod
    async def execute(self, code: str, language: str) -> Execution:
        """Run `code`. `language` is "python", "sh" or "bash": raise an error for one that is not taken."""

    async def restart(self) -> None:
        raise NotImplementedError

    async def stop(self) -> None:  # noqa: B027
        """End the session, as the library's users would."""


@dataclass(frozen=True)
class Backend:
    title: str
    build: Callable[..., object]
    """Called once per session, with the options. It gives a `Sandbox`, or anything else that a target may give."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Defaults, which `[deployment] options` override. Strings may hold placeholders such as `{sandbox_image}`."""
    requirements: tuple[str, ...] = ()
    """What the service's environment needs. Import it inside `build`, since the host does not have it."""


def available() -> dict[str, Backend]:
    return {point.name: point.load() for point in entry_points(group=ENTRY_POINT_GROUP)}
