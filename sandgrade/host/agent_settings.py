"""Reads a coding agent's facts, and the settings that a project gives it."""

import ast
import json
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from sandgrade.config import DeploymentConfig
from sandgrade.config.coding_agent import BUILT_IN, AgentOptions, CodingAgent, OtherWay, RuleList, SettingsRemedy
from sandgrade.config.depth import refuse_deep_keys
from sandgrade.config.spelling import tidy
from sandgrade.contracts.coding_agent import AgentSetup, Rule, filled, shortened
from sandgrade.errors import SetupError
from sandgrade.host.range.key_files import read_key_files
from sandgrade.model import Location
from sandgrade.secrecy import named_values
from sandgrade.system.user_files import read_text

Kind = TypeVar("Kind")

SIZE_LIMIT_MIB = 1
MOST_RULES = 1000
RUNS_A_FILE = re.compile(r"command|args|\w*Helper", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    name: str
    text: str
    """With fakes in place of its secrets."""
    document: dict[str, Any]


def agent_of(deployment: DeploymentConfig, root: Path) -> tuple[CodingAgent, AgentOptions]:
    name = str(deployment.agent)
    if not (name.lower() in BUILT_IN or name.lower().endswith(".toml")):
        remedy = f"Give one of {', '.join(BUILT_IN)}, or the path of a TOML file with another agent's facts."
        raise SetupError(f"There is no agent called {name!r}.", remedy)
    facts = read_settings(BUILT_IN.get(name.lower(), root / name), name).document
    options = _converted(tidy(deployment.options, AgentOptions), AgentOptions, "[deployment] options")
    return _converted(facts, CodingAgent, name), options


def project_files(agent: CodingAgent, root: Path) -> list[Path]:
    return [path for glob in agent.settings.project for path in _own_files(root, glob)]


def set_up(agent: CodingAgent, options: AgentOptions, root: Path) -> AgentSetup:
    own, outside = _all_settings(agent, options, root)
    every = [*own, *outside.values()]
    rules = {(it.effect, it.text): it for each in every for place in agent.rules for it in _rules(agent, place, each)}
    if len(rules) > MOST_RULES:
        raise SetupError(f"The settings have more than {MOST_RULES:,} rules.", "Remove those that are not needed.")
    tables = [table for each in every for key in agent.settings.servers for table in [_at(each.document, key)]]
    servers = {name: server for table in tables if isinstance(table, dict) for name, server in table.items()}
    obeyed = [glob.replace("*", "sandgrade") for glob in (*agent.settings.project, *agent.obeyed)]
    return AgentSetup(
        agent=agent,
        headless=options.headless,
        files={place: each.text for place, each in outside.items()},
        own_files={each.name: each.text for each in own},
        ways=tuple(each for way in agent.ways for each in _ways(way, root)),
        rules=tuple(rules.values()),
        servers=tuple(name for name, server in servers.items() if _at(server, "enabled") is not False),
        obeyed=tuple(dict.fromkeys([*obeyed, *(name for each in every for name in _files_run(each, root))])),
    )


def unused_remedies(agent: CodingAgent, options: AgentOptions, root: Path) -> list[SettingsRemedy]:
    """One that is in force already, through any of the files, cannot mend a finding."""
    own, outside = _all_settings(agent, options, root)
    weakest_first = [outside.get(agent.settings.user), *own, outside.get(agent.settings.managed)]
    documents = [each.document for each in weakest_first if each]
    run = list(dict.fromkeys(name for each in weakest_first if each for name in _files_run(each, root)))
    return [
        remedy
        for remedy in (replace(each, settings=_for_each_file(each.settings, run)) for each in agent.remedies)
        if not _is_set(remedy.settings, documents) or any(key in each for key in remedy.drops for each in documents)
    ]


def read_settings(path: Path, name: str) -> Settings:
    text = read_text(path, "settings file", SIZE_LIMIT_MIB)
    if faked := read_key_files([path.resolve()]).faked:
        text = faked[path.resolve()].decode("utf-8-sig")
    if not (parse := PARSERS.get(path.suffix.lower())):
        raise SetupError(f"{name} is not named as a settings file is.", f"Its name must end in {' or '.join(PARSERS)}.")
    try:
        document = parse(text) if text.strip() else {}
    except (ValueError, TypeError, SyntaxError, RecursionError) as error:
        remedy = "Mend it. An agent may ignore such a file in silence, and then has none of its settings."
        raise SetupError(f"{name} cannot be read as {path.suffix[1:].upper()}: {error}.", remedy) from error
    if not isinstance(document, dict):
        raise SetupError(f"{name} does not hold a table of settings.", "Check the path.")
    return Settings(name, text, document)


def _all_settings(agent: CodingAgent, options: AgentOptions, root: Path) -> tuple[list[Settings], dict[str, Settings]]:
    """The project's own, and the others by their place."""
    named = {agent.settings.user: options.user_settings, agent.settings.managed: options.managed_settings}
    outside = {place: read_settings(root / os.path.expanduser(name), name) for place, name in named.items() if name}  # noqa: PTH111
    return [read_settings(path, path.relative_to(root).as_posix()) for path in project_files(agent, root)], outside


def _for_each_file(settings: Any, names: list[str]) -> Any:
    """An item or a key with `{run}` in it stands once for each of those files."""

    def spelt(text: Any) -> list[Any]:
        return [filled(text, {"run": name}) for name in names] if "{run}" in str(text) else [text]

    if isinstance(settings, dict):
        return {each: _for_each_file(value, names) for key, value in settings.items() for each in spelt(key)}
    return [each for item in settings for each in spelt(item)] if isinstance(settings, list) else settings


def _is_set(wanted: Any, values: list[Any]) -> bool:
    """Tables and lists add up, and of other values the last one counts."""
    alike = [each for each in values if isinstance(each, type(wanted))]
    if isinstance(wanted, dict):
        return all(_is_set(value, [each.get(key) for each in alike]) for key, value in wanted.items())
    if isinstance(wanted, list):
        return all(any(item in each for each in alike) for item in wanted)
    return alike[-1:] == [wanted]


def _own_files(root: Path, glob: str) -> list[Path]:
    """A link could lead to the home folder of whoever runs sandgrade."""
    return [
        path for path in sorted(root.glob(glob)) if path.is_file() and path.resolve().is_relative_to(root.resolve())
    ]


def _converted(document: dict[str, Any], kind: type[Kind], name: str) -> Kind:
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise SetupError(f"{name}: {str(error).replace('$.', '')}.", "The manual describes each key.") from error


def _ways(way: OtherWay, root: Path) -> list[OtherWay]:
    if not way.for_each:
        return [way]
    glob, pattern = way.for_each
    found = (re.search(pattern, path.read_text("utf-8-sig", "replace")) for path in _own_files(root, glob))
    return [msgspec.convert(filled(msgspec.to_builtins(way), {"each": it[1]}), OtherWay) for it in found if it]


def _at(document: Any, key: str) -> Any:
    for part in key.split("."):
        document = document.get(part) if isinstance(document, dict) else None
    return document


def _rules(agent: CodingAgent, place: RuleList, settings: Settings) -> Iterator[Rule]:
    texts = {key: value for key, value in settings.document.items() if isinstance(value, str)}
    listed = _at(settings.document, filled(place.at, texts))
    if place.value:
        listed = list(_keys_with(place.value, listed))
    for text in (each for each in listed if isinstance(each, str)) if isinstance(listed, list) else ():
        forms = {place.kind: "(.+)"} if place.kind else agent.rule_forms
        matches = ((kind, found[1]) for kind, form in forms.items() if (found := re.fullmatch(form, text, re.DOTALL)))
        kind, subject = next(matches, (None, text))
        name = f"{place.value or place.at.rpartition('.')[2]}: {shortened(text)}"
        yield Rule(name, place.effect, kind, subject, Location(settings.name, _line_of(text, settings.text)))


def _keys_with(value: str, table: Any) -> Iterator[str]:
    for key, each in table.items() if isinstance(table, dict) else ():
        yield from [key] if each == value else _keys_with(value, each)


def _line_of(rule: str, text: str) -> int:
    words = r"\W+".join(map(re.escape, re.findall(r"\w+", rule)[:20]))
    found = re.search(re.escape(json.dumps(rule, ensure_ascii=False)), text) or re.search(words, text)
    return text.count("\n", 0, found.start() if found else 0) + 1


def _files_run(settings: Settings, root: Path) -> Iterator[str]:
    """The project's files that a hook or a server runs. Each path may begin with a variable, or with another root."""
    for key, value in named_values(settings.document):
        for word in re.findall(r"[\w./@+-]+", value)[:50] if RUNS_A_FILE.search(key) else ():
            parts = [part for part in word[:1000].split("/") if part not in ("", ".", "..")]
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            yield from [tail for tail in tails if os.path.isfile(root / tail)][:1]  # noqa: PTH113


def _toml(text: str) -> dict[str, Any]:
    refuse_deep_keys(text)
    return tomllib.loads(text)


def _starlark(text: str) -> dict[str, Any]:
    """The commands that each call lists as a `pattern`, by its function and its `decision`. Nothing is run."""
    document: dict[str, dict[str, list[str]]] = {}
    for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
        given = {
            each.arg: ast.literal_eval(each.value) for each in call.keywords if each.arg in ("pattern", "decision")
        }
        choices = [word if isinstance(word, list) else [word] for word in given.get("pattern", ())]
        listed = document.setdefault(ast.unparse(call.func), {}).setdefault(given.get("decision", "allow"), [])
        for words in product(*choices) if choices else ():
            listed.append(f"{shlex.join(map(str, words))} *")
            if len(listed) > MOST_RULES:
                break
    return document


PARSERS: dict[str, Callable[[str], Any]] = {".json": json.loads, ".toml": _toml, ".rules": _starlark}
