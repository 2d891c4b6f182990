"""The `@check` decorator, and the catalogue that is read from the decorated functions."""

import difflib
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any, TypeVar

from msgspec import Struct

from sandgrade.errors import SetupError
from sandgrade.model import Basis, Evidence, Layer, Profile, Severity

Body = TypeVar("Body", bound=Callable[..., Any])
Variant = Callable[[Any, Callable[[], list[Evidence]]], list[Evidence]]
"""Stands in for a check's body. It is given the trial and the body, which it may call."""

EDITIONS = {
    r"(LLM\d\d)": r"OWASP LLM Top 10 2025 \1",
    r"(ASI\d\d)": r"OWASP Agentic Top 10 2026 \1",
    r"(T\d{4}(\.\d{3})?)": r"MITRE ATT&CK v18 \1",
    r"CIS ([\d.]+)": r"CIS Docker Benchmark 1.6.0 \1",
    r"NIST ([\d.]+)": r"NIST SP 800-190 (2017) \1",
}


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
    FINDS_ROUTES = "finds routes"
    """What it finds decides where the other checks run, so it runs whenever they do."""


class Check(Struct, frozen=True, kw_only=True):
    id: str
    layer: Layer
    severity: Severity
    profile: Profile
    title: str
    description: str
    breach: str
    fix: str
    references: tuple[str, ...]
    control: Control | None
    basis: Basis
    traits: frozenset[Trait]
    needs: frozenset[Need] = frozenset()
    in_place: Safe | Unsafe = RANGE_ONLY
    afar: Afar | None = None
    interpreted: Variant | None = None
    applies: Callable[[Any], object] | None = None


def check(
    id: str,
    severity: Severity,
    *,
    control: Control | None,
    breach: str,
    fix: str,
    refs: Sequence[str] = (),
    profile: Profile = Profile.BASELINE,
    basis: Basis = Basis.DEPLOYMENT,
    traits: Iterable[Trait] = (),
    needs: Iterable[Need] | None = None,
    in_place: Safe | Unsafe = RANGE_ONLY,
    afar: Afar | None = None,
    interpreted: Variant | None = None,
    applies: Callable[[Any], object] | None = None,
) -> Callable[[Body], Body]:
    """Make a test function a check. It returns its evidence of a breach, and an empty list if it saw none.

    The id starts with the layer. The docstring's first paragraph says what must hold, and the rest says how that is
    tested. `breach` is the summary of a breached result.

    A team's check that names no `needs` is taken to need all that a conversation can. `interpreted` is for a
    restricted interpreter. `applies` is given the trial before anything is opened, and may raise NotApplicable.
    """
    traits = frozenset(traits)
    if needs is None:
        needs = (Need.APPROVER, Need.STOP_WORDS, Need.CLOCK) if Trait.TEAM in traits else ()
    layer, _, name = id.partition(".")
    if layer not in set(Layer) or not name:
        raise ValueError(f"the check id {id!r} must be LAYER.NAME, where LAYER is one of {', '.join(Layer)}")

    def decorate(body: Body) -> Body:
        title, _, description = (inspect.getdoc(body) or id).partition("\n\n")
        definition = Check(
            id=id,
            layer=Layer(layer),
            severity=Severity(severity),
            profile=profile,
            title=" ".join(title.split()),
            description=" ".join(description.split()),
            breach=breach,
            fix=fix,
            references=tuple(map(cite, refs)),
            control=control,
            basis=basis,
            traits=frozenset(traits),
            needs=frozenset([*needs, *[Need.PLATFORM] * (basis is Basis.PLATFORM_COPY)]),
            in_place=in_place,
            afar=afar,
            interpreted=interpreted,
            applies=applies,
        )
        body.__dict__["sandgrade_check"] = definition
        return body

    return decorate


def cite(reference: str) -> str:
    """A reference in a form that we do not know, such as a team's own policy number, stays as it is."""
    for pattern, citation in EDITIONS.items():
        if match := re.fullmatch(pattern, reference):
            return match.expand(citation)
    return reference


def check_of(candidate: object) -> Check | None:
    definition = getattr(candidate, "sandgrade_check", None)
    return definition if isinstance(definition, Check) else None


def checks_in(module: ModuleType) -> list[Check]:
    return [definition for value in vars(module).values() if (definition := check_of(value))]


def suite_modules() -> list[ModuleType]:
    """Each layer is a package, and any module in it may hold checks."""
    layers = (importlib.import_module(f"sandgrade.suites.{layer}") for layer in Layer)
    found = (each for layer in layers for each in pkgutil.iter_modules(layer.__path__, f"{layer.__name__}."))
    return [importlib.import_module(each.name) for each in found]


def catalogue() -> list[Check]:
    return [definition for module in suite_modules() for definition in checks_in(module)]


def select(checks: Sequence[Check], globs: Sequence[str]) -> list[Check]:
    """The checks whose id matches a glob, or all of them if there is none. A glob that matches nothing is an error."""
    for glob in globs:
        if not any(fnmatchcase(definition.id, glob.lower()) for definition in checks):
            nearest = difflib.get_close_matches(glob.lower(), [definition.id for definition in checks], n=1)
            hint = f"Did you mean {nearest[0]}? " if nearest else ""
            raise SetupError(f"No check matches {glob!r}.", f"{hint}`sandgrade checks` lists the ids.")
    return [each for each in checks if not globs or any(fnmatchcase(each.id, glob.lower()) for glob in globs)]
