"""The `@check` decorator, and the catalogue that is read from the decorated functions."""

import difflib
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any, TypeVar

from msgspec import Struct

from sandgrade.errors import SetupError
from sandgrade.model import Basis, Layer, Profile, Severity

Body = TypeVar("Body", bound=Callable[..., Any])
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
    WEAK_AGENT = "a weak agent"


class Trait(StrEnum):
    """What the harness must know of a check in order to schedule it."""

    TEAM = "team"
    """Goes through the whole team, so it runs once however many executors there are."""
    WAITS_FOR_TIMEOUT = "waits for a timeout"
    WAITS_FOR_CLOSE = "waits for a close"
    STRESS = "stress"
    """Loads the machine. Such checks run one at a time."""
    PASSIVE = "passive"
    """Leaves its one session as it found it, so such checks may take turns in the same session."""
    IMAGE_CONTENTS = "image contents"
    """Judges what is in the image, so it does not apply to a stand-in."""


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
) -> Callable[[Body], Body]:
    """Make a test function a check. It returns its evidence of a breach, and an empty list if it saw none.

    The id starts with the layer. The docstring's first paragraph says what must hold, and the rest says how that is
    tested. `breach` is the summary of a breached result.
    """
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
    return [importlib.import_module(f"sandgrade.suites.{layer}") for layer in Layer]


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
