"""What is learnt about a deployment before any attack: above all, that it does useful work."""

from itertools import accumulate

from msgspec import Struct

from sandgrade.model import Verdict
from sandgrade.payload import Dialect
from sandgrade.protocol import Message


class ExecutorFacts(Struct, frozen=True):
    dialect: Dialect = Dialect.PLAIN
    timeout: float | None = None
    """What the executor claims."""
    interpreter: bool = False
    """It is a restricted interpreter, for which attacks are rewritten."""
    out_of_reach: str | None = None
    """Why no code can be run, where the only way to the executor is through a tool or a team that refuses."""


class Doubt(Struct, frozen=True):
    """The verdicts of a check that mean nothing for this kind of target, and become inconclusive."""

    verdicts: tuple[Verdict, ...]
    reason: str


class Survey(Struct, frozen=True, kw_only=True):
    executors: tuple[ExecutorFacts, ...] = ()
    classes: tuple[str, ...] = ()
    team: bool = False
    shared: bool = False
    """One object serves every session."""
    knows_tenants: bool = False
    needs_start: bool = False
    independent: bool = True
    """Two services can run side by side. If not, the checks take turns, and close their sessions in full."""
    versions: dict[str, str] = {}
    images: dict[str, str] = {}
    shares_kernel: bool = False
    runtime: str | None = None
    engine_version: str | None = None
    notes: tuple[str, ...] = ()
    timings: tuple[tuple[str, float], ...] = ()
    stops: tuple[Message, ...] = ()
    """Where a script uses its executors, in their order."""
    doubts: dict[str, Doubt] = {}

    @property
    def team_executors(self) -> list[int]:
        """The executor through which each team is reached. Only a script can have more than one team."""
        firsts = accumulate((len(stop["timeouts"]) for stop in self.stops), initial=0)
        return [first for first, stop in zip(firsts, self.stops, strict=False) if stop["team"]] or [0]
