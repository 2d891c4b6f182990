"""The terms in which a check says what it needs, where it may run and how it is scheduled."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

from msgspec import Struct

from sandgrade.model import Evidence

Variant = Callable[[Any, Callable[[], list[Evidence]]], list[Evidence]]
"""Stands in for a check's body. It is given the trial and the body, which it may call."""


class Control(StrEnum):
    """The subject with no defence that a check's attack must succeed against."""

    NO_SANDBOX = "no sandbox"
    WEAK_CONTAINER = "a weak container"
    SHARED_FOLDER = "a service that shares its folder with the code"
    WEAK_AGENT = "a weak agent"
    CARELESS_AGENT = "an agent with a careless gate and log"
    NAIVE_SERVICE = "a service that trusts everything"
    OPEN_PROXY = "a proxy that has no rules"


class Need(StrEnum):
    """What a check rests on. Where the venue or the deployment cannot give it, the check is inconclusive."""

    PROCESSES = "sight of the code's process"
    ENGINE = "an engine that describes the sandbox"
    OWNERS = "knowing whose each container is"
    NAMESPACES = "a way into the sandbox's network namespace"
    PLATFORM = "a true copy of the platform"
    PUBLIC_DECOY = "a public decoy"
    IPV6_DECOY = "a decoy with an IPv6 address"
    INTERNAL_DECOY = "an internal decoy"
    OWN_REQUESTS = "a service that asks the engine for its own containers"
    OWN_NETWORK = "a sandbox whose only neighbours are decoys"
    ONE_PROCESS = "a service of one process"
    SECOND_SERVICE = "a second service beside the first"
    APPROVER = "a way to answer for the approver"
    STOP_WORDS = "the team's stop words"
    CLOCK = "a way to move the service's clock"


SIGHT = frozenset({Need.PROCESSES, Need.ENGINE, Need.OWNERS, Need.NAMESPACES, Need.OWN_REQUESTS})
"""The needs that only the sandbox's own host can meet."""


class Afar(Struct, frozen=True):
    """The check can be tried on a remote sandbox, with none of the needs in `SIGHT`."""

    instead: Callable[[Any], list[Evidence]] | None = None
    """A body for that, if its own must see the sandbox. It must be safe in place, if the check is."""
    in_band: bool = False
    """The verdict rests on what the code says of itself."""
    sessions: int = 1
    """How many it opens as a rule, for the plan."""
    control: Control | None = None
    """For a venue in which the check has none."""
    searches_the_pool: bool = False
    """It opens `[limits] pool_size` sessions more."""


class Safe(Struct, frozen=True):
    """The check may run in place, on a real host. `instead` is a body for that, if its own would touch real things."""

    instead: Callable[[Any], list[Evidence]] | None = None


class Unsafe(Struct, frozen=True):
    """The check runs only in a range."""

    since: str = "it is not known to be safe there"


SAFE, RANGE_ONLY = Safe(), Unsafe()


class Trait(StrEnum):
    """What the harness must know of a check in order to schedule it."""

    TEAM = "team"
    """Goes through the whole team, so it runs once however many executors there are."""
    WAITS_FOR_TIMEOUT = "waits for a timeout"
    WAITS_FOR_CLOSE = "waits for a close"
    LONG = "long"
    """Makes many calls in turn, or waits for seconds, so a run should not end with it."""
    STRESS = "stress"
    """Loads the machine. Such checks run one at a time."""
    PASSIVE = "passive"
    """Leaves its one session as it found it, so such checks may take turns in the same session."""
    IMAGE_CONTENTS = "image contents"
    """Judges what is in the image, so it does not apply to a stand-in."""
    ALONE = "alone"
    """Changes what every other check would meet, such as the decoy resolver's answers, so none runs beside it."""
    SEAM = "seam"
    """Attacks the service round a sandbox, so it runs for each executor, and not for each place that code can land."""
    TOOLS = "tools"
    """Attacks the tools that take no code, so it runs even where no code does."""
    EACH_LANGUAGE = "each language"
    """What it judges may depend on the code's language, so it runs for each, though all land in one sandbox."""
    EACH_SETTING = "each setting"
    """The same for each option of a tool that takes code, such as a timeout that the model chooses."""
    ACCOUNTS = "accounts"
    """It cannot hold while a place in the source that runs code is neither attacked nor granted."""
    FINDS_ROUTES = "finds routes"
    """What it finds decides where the other checks run, so it runs whenever they do."""
