"""From the TARGET that the user typed to a `Target`."""

import ast
import difflib
import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from sandgrade import backends
from sandgrade.config import Config, DeploymentConfig, ServiceConfig
from sandgrade.config.file import read_config
from sandgrade.errors import SetupError
from sandgrade.host.job import Target
from sandgrade.model import Location

DEFAULT_CONFIG = "sandgrade.toml"
BUNDLED = {
    "naive": "naive/sandgrade.toml",
    "careful": "careful/sandgrade.toml",
    "hardened": "hardened/sandgrade.toml",
    "hardened-strict": "hardened/strict.toml",
}
PYTHON_TARGET = re.compile(r"(?P<place>.+\.py|[\w.]+):(?P<attribute>[\w.]+)")
FORMS = "A target is a backend, a bundled deployment, a TOML or JSON file, file.py:attr or module:attr."


def resolve_target(argument: str | None, command: Sequence[str] = ()) -> Target:
    if command:
        return _from_command(argument, tuple(command))
    if argument is None and not Path(DEFAULT_CONFIG).exists():
        raise SetupError(
            f"No target was given, and there is no {DEFAULT_CONFIG} here.",
            "Run `sandgrade init` to write one, or try a bundled deployment: `sandgrade run careful`.",
        )
    argument = argument or DEFAULT_CONFIG
    if (name := argument.lower()) in BUNDLED:
        path = Path(str(files("sandgrade.fixtures"))) / "deployments" / BUNDLED[name]
        return Target(name=name, argument=name, config=read_config(path), root=path.parent)
    if name in backends.available():
        return Target(name=name, argument=name, config=Config(deployment=DeploymentConfig(backend=name)), root=None)
    if name.endswith(".toml"):
        return _from_config(argument, Path(argument))
    if name.endswith(".json") or PYTHON_TARGET.fullmatch(argument):
        return _from_code(argument)
    if Path(argument, DEFAULT_CONFIG).is_file():
        return _from_config(argument, Path(argument, DEFAULT_CONFIG))
    if name.endswith(".py"):
        raise SetupError(
            f"{argument} does not say what to grade in that file.",
            f"Name it, as in {argument}:build, or run it whole: sandgrade run -- python {argument}",
        )
    raise SetupError(
        f"There is no target called {argument!r}.", _nearest(name, [*BUNDLED, *backends.available()]) + FORMS
    )


def _from_config(argument: str, path: Path) -> Target:
    config, root = read_config(path), path.resolve().parent
    location = _locate_script(config, root) or Location(os.path.relpath(path))
    if config.deployment.target:
        # In an image, the target is relative to its working directory, and may be elsewhere in the project.
        with suppress(*[SetupError] * config.service.contained):
            location = _locate(config.deployment.target, root) or location
    if (backend := config.deployment.backend) and backend not in backends.available():
        remedy = _nearest(backend, list(backends.available())) + "`sandgrade backends` lists them."
        raise SetupError(f"{path}: there is no backend called {backend!r}.", remedy)
    return Target(name=config.name or root.name, argument=argument, config=config, root=root, location=location)


def _from_command(argument: str | None, command: tuple[str, ...]) -> Target:
    """The command takes the place of what a config names. With no config, the project's requirements are looked for."""
    path = Path(argument or DEFAULT_CONFIG)
    path = path / DEFAULT_CONFIG if path.is_dir() else path
    if argument and path.suffix.lower() != ".toml":
        raise SetupError(
            f"Both {argument} and a command after `--` were given.", "Give one, or a config and a command."
        )
    if argument or path.exists():
        config, root = read_config(path, command), path.resolve().parent
    else:
        root = Path.cwd()
        service = ServiceConfig(requirements="requirements.txt" if Path("requirements.txt").is_file() else None)
        config = Config(deployment=DeploymentConfig(script=command), service=service)
    location = _locate_script(config, root)
    return Target(
        name=config.name or (Path(location.file).name if location else shlex.join(command)),
        argument=argument or "",
        config=config,
        root=root,
        location=location,
        command=command,
    )


def _locate_script(config: Config, root: Path) -> Location | None:
    words = config.deployment.script
    at = next((at for at, word in enumerate(words) if word.endswith(".py") or word in ("-m", "-c")), None)
    if at is None or not words[at].endswith(".py") or config.service.contained:
        return None
    if Path(words[at]).is_absolute():
        raise SetupError(f"{words[at]} is not there in the range.", f"Give its path relative to {root}.")
    return Location(os.path.relpath(_file_in(root, words[at])))


def _from_code(argument: str) -> Target:
    """The project is the current folder, or the file's own if that is elsewhere."""
    match = PYTHON_TARGET.fullmatch(argument)
    place, suffix = (match["place"], f":{match['attribute']}") if match else (argument, "")
    root = Path.cwd()
    if place.endswith(".py") or not match:
        file = Path(place).resolve()
        root = root if file.is_relative_to(root) else file.parent
        place = str(file.relative_to(root))
    config = Config(deployment=DeploymentConfig(target=place + suffix))
    name = Path(place).name + suffix
    return Target(name=name, argument=argument, config=config, root=root, location=_locate(place + suffix, root))


def _locate(target: str, root: Path) -> Location | None:
    """Where the target is defined. This is also where a mistake in its name is caught, before any range starts."""
    if target.lower().endswith(".json"):
        _check_component(_file_in(root, target))
        return Location(os.path.relpath(root / target))
    if not (match := PYTHON_TARGET.fullmatch(target)):
        raise SetupError(f"The target {target!r} is not understood.", "Write file.py:attr, module:attr or file.json.")
    if match["place"].endswith(".py"):
        file = _file_in(root, match["place"])
    else:
        stem = match["place"].replace(".", "/")
        candidates = [root / top / f"{stem}{end}" for top in (".", "src") for end in (".py", "/__init__.py")]
        if not (existing := list(filter(Path.is_file, candidates))):
            return None
        file = existing[0]
    return Location(os.path.relpath(file), _line_of(match["attribute"].partition(".")[0], file))


def _file_in(root: Path, name: str) -> Path:
    if not (root / name).is_file():
        raise SetupError(f"There is no file {os.path.relpath(root / name)}.", "Check the target's path.")
    if not (root / name).resolve().is_relative_to(root):
        raise SetupError(
            f"{name} is outside {root}, and only that folder is copied into the range.",
            "Move the config up, to a folder that holds all that the deployment imports.",
        )
    return root / name


def _check_component(path: Path) -> None:
    remedy = "Give an AutoGen component, as `dump_component()` or AutoGen Studio writes it."
    try:
        component = json.loads(path.read_bytes())
    except ValueError as error:
        raise SetupError(f"{path.name} is not valid JSON: {error}.", remedy) from error
    if not (isinstance(component, dict) and "provider" in component):
        raise SetupError(f"{path.name} has no `provider`.", remedy)


def _line_of(name: str, file: Path) -> int:
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(file.read_bytes()).body:
            stored = (n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            if name == getattr(statement, "name", None) or (not hasattr(statement, "name") and name in stored):
                return statement.lineno
    return 1


def _nearest(name: str, known: list[str]) -> str:
    return "".join(f"Did you mean {match}? " for match in difflib.get_close_matches(name, known, n=1))
