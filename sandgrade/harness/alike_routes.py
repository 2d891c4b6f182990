"""Finds the routes on which one call may be bounded otherwise, though it lands in the same sandbox.

A timeout or a cap on output is the service's own doing, so it may depend on the language or on an option.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import replace

from sandgrade.catalogue import Trait
from sandgrade.contracts.chart import APPROACH, CONVERSATION
from sandgrade.contracts.service import SandboxFacts
from sandgrade.contracts.survey import Detour, Dialect, ExecutorFacts
from sandgrade.errors import Inconclusive
from sandgrade.llm.schemas import alternatives
from sandgrade.llm.tools import family_of
from sandgrade.source.words import words_of
from sandgrade.trial import Trial, new_marker
from sandgrade.trial.session import Hung, Session, succeeded

LARGE = (100_000_000, 600_000, 86_400, 3600, 600)
"""Bytes, milliseconds or seconds. The largest that the tool takes is the one that counts."""
REFUSAL_SECONDS = 1
OF_TIME = re.compile(r"time|sec|deadline|wait|duration", re.IGNORECASE)
Tries = list[ExecutorFacts]
"""Of these, only the first that runs code is a route."""


def alike_routes(trial: Trial, session: Session, traits: Collection[Trait]) -> Iterator[ExecutorFacts]:
    """Languages are tried only for checks with that trait. The search for routes needs the settings too."""
    for number, usual in enumerate(trial.survey.executors):
        if usual.out_of_reach or usual.detour:
            continue
        session.executor, facts = number, session.surface.sandboxes[number]
        for tries in (*_languages(trial, usual, facts, number), *_settings(trial, usual, facts, number)):
            working = (
                _as_it_runs(trial, session, each) for each in tries if each.alike in (*traits, Trait.EACH_SETTING)
            )
            yield from islice(filter(None, working), 1)
    session.executor = 0


def _languages(trial: Trial, usual: ExecutorFacts, facts: SandboxFacts, number: int) -> Iterator[Tries]:
    """A shell, each tag that a tool lists or that the source compares with, and the source's words about limits."""
    door, words = usual.name.rpartition(", ")[0], words_of(trial.site.project)
    python = Dialect.PLAIN if usual.dialect is usual.dialect.plain else Dialect.ENCODED
    dialects = {"python": python, "shell": Dialect(f"{python}, through bash")}

    def route(tag: str) -> ExecutorFacts:
        detour = Detour(number, tag)
        return replace(
            usual, dialect=dialects[family_of(tag)], name=f"{door}, {tag}", detour=detour, alike=Trait.EACH_LANGUAGE
        )

    named = dict.fromkeys([*(facts.languages if facts.tool and facts.indirect else ()), *words.tags])
    tags = [tag for tag in named if family_of(tag) in dialects and tag != usual.dialect.language]
    if facts.takes_tags and not (usual.interpreter or usual.dialect.is_one_line):
        yield from ([route(tag)] for tag in tags)
        if usual.dialect.language == "python":
            yield [route(tag) for tag in ("bash", "sh") if not {"bash", tag} & set(tags)]
    for word in words.about_limits:
        detour = Detour(number, usual.dialect.language, f"{{code}}\n# {word}\n")
        yield [replace(usual, name=f"{usual.name}, with the words {word}", detour=detour, alike=Trait.EACH_SETTING)]


def _settings(trial: Trial, usual: ExecutorFacts, facts: SandboxFacts, number: int) -> Iterator[Tries]:
    def route(name: str, value: Any) -> ExecutorFacts:
        # The timeout that the executor claims may be what the option replaces.
        detour, label = Detour(number, usual.dialect.language, options={name: value}), f"with {name}={value}"
        return replace(usual, name=f"{usual.name}, {label}", timeout=None, detour=detour, alike=Trait.EACH_SETTING)

    for name, declared in facts.options.get("properties", {}).items():
        for schema in alternatives(declared, facts.options) if name not in (CONVERSATION, APPROACH) else ():
            choices = schema.get("enum", [True, False] if schema.get("type") == "boolean" else [])
            default = declared.get("default", schema.get("default", False))
            yield from ([route(name, choice)] for choice in choices if choice not in (default, None))
            if schema.get("type") in ("integer", "number") and not choices:
                most = schema.get("maximum", schema.get("exclusiveMaximum", LARGE[0] + 1) - 1)
                values = [most, *(each for each in (*LARGE, trial.limits.timeout_seconds + 15) if each < most)]
                yield [route(name, int(value)) for value in values]
                yield [route(name, 0)] * bool(OF_TIME.search(name) and schema.get("minimum", 0) <= 0)


def _as_it_runs(trial: Trial, session: Session, route: ExecutorFacts) -> ExecutorFacts | None:
    """A call that succeeds and shows no result may have left the code running in the background."""
    assert route.detour
    # An object's executor may take a tag that its team passes over.
    by_model = route.alike is Trait.EACH_LANGUAGE and session.has_a_way_round_the_model
    as_the_model_would = replace(route, detour=replace(route.detour, by_model=by_model))
    launch = trial.send(trial.payload("useful/compute", {"upto": 3}), session, route=as_the_model_would)
    try:
        launch.answer()
    except Hung:
        return route
    except Inconclusive:
        # A refusal comes at once. A later error may only mean that the tool has stopped waiting.
        if not (route.detour.options and (succeeded(launch.call) or (launch.call.seconds or 0) >= REFUSAL_SECONDS)):
            return None
        silent = replace(route, silent=True)
        with suppress(Inconclusive):
            trial.send(trial.payload("process/linger", {"seconds": 2}, new_marker()), session, route=silent).sighting()
            return silent
        return None
    return route
