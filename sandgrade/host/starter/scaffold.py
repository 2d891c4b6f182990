"""The files that `sandgrade init` writes. None of them ever replaces one of the user's."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from importlib import resources
from itertools import islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Struct
from msgspec.structs import fields

from sandgrade.config import Limits, ServiceConfig
from sandgrade.errors import SetupError
from sandgrade.host.starter.discovery import Findings
from sandgrade.host.starter.origin import Origin
from sandgrade.host.starter.repository import Repository
from sandgrade.host.starter.setting import Setting, setting_of
from sandgrade.host.starter.telling import name_of
from sandgrade.text import one_line

CONFIG = "sandgrade.toml"
WORKFLOW = Path(".github/workflows/sandgrade.yml")
ASSUMED = "sandgrade-requirements.txt"
OTHERS_LISTED = 8
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# Its gate is an `approval_func`, which AutoGen has had since this version.
HARDENED_AUTOGEN = "0.7.2"
HARDENED_REQUIREMENTS = Path("hardened_agent/requirements.txt")


def config_text(root: Path, findings: Findings, best: Setting | None = None, folder: Path | None = None) -> str:
    """`findings` are those of `root`. The config is for `folder`, if that is another."""
    root = root.resolve()
    folder, repository = folder or root, findings.repository or Repository(root)
    settings = (setting_of(candidate, root, repository) for candidate in findings.candidates)
    best = best or next(settings, None)
    others = (each for each in settings if best and each.candidate != best.candidate)
    service = best.service(folder) if best else ServiceConfig(requirements=_requirements(root))
    return _render(
        "sandgrade.toml.jinja",
        name=name_of(folder),
        folder=folder,
        best=best,
        others=[each for each in islice(others, OTHERS_LISTED) if each.file.is_relative_to(folder)],
        sightings=findings.sightings[:OTHERS_LISTED],
        requirements=ASSUMED if best and best.own_list(folder) else service.requirements,
        env=service.env,
        limits=Limits(),
        expiry=date.today() + timedelta(days=90),
    )


def workflow(root: Path, origin: Origin) -> tuple[Path, str]:
    """Its place, at the top of the repository that `root` is in, and its text."""
    folder = Path(os.path.realpath(root))
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
    config = (folder / CONFIG).relative_to(top).as_posix()
    return Path(os.path.relpath(top / WORKFLOW)), _render("workflow.yml.jinja", config=config, origin=origin)


def hardened_files() -> dict[Path, bytes]:
    source = Path(str(resources.files("sandgrade")), "hardened")
    paths = (path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    needs = f"autogen-agentchat>={HARDENED_AUTOGEN}\nautogen-ext[openai]>={HARDENED_AUTOGEN}\ndocker\n"
    return {path.relative_to(source): path.read_bytes() for path in paths} | {HARDENED_REQUIREMENTS: needs.encode()}


def create(files: Mapping[Path, bytes], remedy: str) -> None:
    """All of them, or none if one is already there or cannot be written."""
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise SetupError(f"Nothing was written, because this is already there: {', '.join(taken)}.", remedy)
    with ExitStack() as undo:
        for path, content in files.items():
            try:
                for folder in reversed(path.parents):
                    if not os.path.lexists(folder):
                        folder.mkdir()
                        undo.callback(_remove, folder)
                with path.open("xb") as file:
                    undo.callback(_remove, path)
                    file.write(content)
            except OSError as error:
                cause = f"Nothing was written, because {path} cannot be: {error.strerror}."
                raise SetupError(cause, "Check the folder.") from error
        undo.pop_all()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


def _quoted(value: object) -> str:
    """As TOML and YAML both read it. Neither takes a control character as it is, or half of a surrogate pair."""
    if isinstance(value, dict):
        pairs = (f"{key if BARE_KEY.fullmatch(key) else _quoted(key)} = {_quoted(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}" if value else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_quoted, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    text = os.fsencode(value).decode(errors="replace").replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text) + '"'


def _as_table(table: Struct) -> dict[str, object]:
    """Without the keys that are unset."""
    given = ((field.name, value) for field in fields(table) if (value := getattr(table, field.name)) != field.default)
    return {key: _as_table(each) if isinstance(each, Struct) else each for key, each in given if each}


def _requirements(root: Path) -> str | None:
    if (root / "requirements.txt").is_file():
        return "requirements.txt"
    pyproject = root / "pyproject.toml"
    return pyproject.name if pyproject.is_file() and b"[project]" in pyproject.read_bytes() else None


def _render(template: str, **context: object) -> str:
    # A workflow has {{ }} of its own.
    environment = Environment(
        loader=PackageLoader("sandgrade.host.starter"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(quoted=_quoted, as_table=_as_table, one_line=one_line)
    return environment.get_template(template).render(context)
