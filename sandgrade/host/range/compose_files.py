"""What the host must know of a Compose application before the project is copied: which of its files are secret."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sandgrade.config import ServiceConfig
from sandgrade.contracts.compose import OVERRIDE_NAMES, compose_paths
from sandgrade.contracts.site import ComposeFacts
from sandgrade.errors import SetupError
from sandgrade.secrecy import SURE_WORDS
from sandgrade.system.user_files import read_text

SIZE_LIMIT_MIB = 1
VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")
SECRET_VARIABLE = re.compile(rf"\$\{{?(\w*(?:{SURE_WORDS}))\b(?!:?-)")


def read_compose(root: Path, service: ServiceConfig) -> ComposeFacts | None:
    if not (given := compose_paths(root, service)):
        return None
    pending = [(path, given[0].parent) for path in given]
    name = re.sub(r"^[_-]+|[^a-z0-9_-]", "", _real(given[0]).parent.name.lower()) or "app"
    seen: set[Path] = set()
    secret_files: set[Path] = set()
    variables: set[str] = set()
    for path, base in pending:
        if _real(path) in seen:
            continue
        seen.add(_real(path))
        text, document = _read(path, root)
        variables.update(SECRET_VARIABLE.findall(text))
        if path in given and "$" not in str(document.get("name", "$")):
            name = str(document["name"])
        secrets = _under("file", [document.get("secrets")])
        secret_files.update(*(_matches(base, each) for each in (*_under("env_file", document), *secrets)))
        further = [*_paths(document.get("include")), *_under("file", list(_values_under("extends", document)))]
        pending += [(base / each, (base / each).parent) for each in further]
    relative = sorted(os.path.relpath(path, root) for path in secret_files)
    inside = tuple(name for name in relative if not name.startswith("../"))
    return ComposeFacts(service.env.get("COMPOSE_PROJECT_NAME", name), inside, tuple(sorted(variables)))


def _read(path: Path, root: Path) -> tuple[str, dict[str, Any]]:
    shown = os.path.relpath(path)
    if not _real(path).is_relative_to(root):
        raise SetupError(f"{shown} is outside {root}.", "Move the config up, to a folder that holds the Compose files.")
    text = read_text(path, "Compose file", SIZE_LIMIT_MIB)
    try:
        # The base loader builds only strings, lists and tables, and passes over Compose's own tags.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", "it cannot be read")
        raise SetupError(f"{shown}{where} is not valid YAML: {problem}.", "Mend that line.") from error
    if path.name in OVERRIDE_NAMES:
        # It may hold only networks, or only comments.
        return text, document if isinstance(document, dict) else {}
    if not (isinstance(document, dict) and {"services", "include"} & set(document)):
        raise SetupError(f"{shown} has no `services`.", "`[service] compose` names a Compose file.")
    return text, document


def _values_under(key: str, document: object) -> Iterator[Any]:
    """At any depth, since anchors let a key stand anywhere. An anchor is visited once, however often it is used."""
    pending, visited = [document], set()
    for value in pending:
        if isinstance(value, dict | list) and id(value) not in visited:
            visited.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
            if isinstance(value, dict) and key in value:
                yield value[key]


def _under(key: str, document: object) -> list[str]:
    return [path for value in _values_under(key, document) for path in _paths(value)]


def _paths(value: Any) -> list[str]:
    """Compose takes a path, a list of them, or tables that have a `path`."""
    entries = value if isinstance(value, list) else [value]
    named = [entry.get("path") if isinstance(entry, dict) else entry for entry in entries]
    return [
        path
        for each in named
        for path in (each if isinstance(each, list) else [each])
        if path and isinstance(path, str)
    ]


def _matches(base: Path, typed: str) -> set[Path]:
    """A name with a variable in it stands for every file that it could be. A link stands for its target too."""
    pattern = VARIABLE.sub("*", re.sub(r"^\$\{?PWD\}?/", "", typed))
    if pattern.startswith(("~", "/")):
        found = {Path(pattern)} if pattern.startswith("/") and "*" not in pattern else set()
    elif "*" in pattern:
        defaulted = re.sub(r"\$\{\w+:?-([^}]*)\}", r"\1", typed)
        candidates = base.glob(re.sub(r"\*+", "*", pattern)) if pattern.strip("*") else ()
        found = {*filter(Path.is_file, candidates), *([] if "$" in defaulted else [base / defaulted])}
    else:
        found = {base / pattern}
    return found | {_real(path) for path in found}


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))
