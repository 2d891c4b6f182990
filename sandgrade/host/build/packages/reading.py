"""Reads requirements files and the local packages that they name. None of the project's code runs here."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sandgrade.errors import SetupError
from sandgrade.host.build.packages import locks
from sandgrade.host.build.packages.pyproject import PyProject
from sandgrade.host.build.packages.wanted import Wanted
from sandgrade.host.range.project import list_project

SIZE_LIMIT_MIB = 4
OPTION = re.compile(r"(?P<name>--[a-z-]+|-[a-z])[\s=]*(?P<value>.*)")
LOCAL = re.compile(
    r"(?:[\w.-]+\s*(?:\[(?P<named_extras>[^]]*)\])?\s*@\s*)?(?:file:(?://)?)?"
    r"(?P<path>[^:;#[]+?)(?:#egg=[\w.-]+)?(?:\[(?P<extras>[^]]*)\])?\s*(?P<rest>(?:;|\s--hash).*)?"
)
ARCHIVES = (".whl", ".tar.gz", ".zip")
BUILD_FILES = re.compile(r"setup\.(py|cfg)|pyproject\.toml|.*requirements.*\.(txt|in)")
OTHER_FORMATS = re.compile(r"pipfile(\.lock)?|.*\.ya?ml|setup\.(py|cfg)|(uv|poetry|pdm)\.lock")
FORMATS = "`[service] requirements` takes a requirements file or a pyproject.toml."


def read_wanted(root: Path, name: str) -> Wanted:
    wanted, path = Wanted(root), (root / name).resolve()
    if OTHER_FORMATS.fullmatch(path.name.lower()):
        raise SetupError(f"{name} is not a requirements file.", f"{FORMATS} A lock file beside it is found.")
    if path.suffix.lower() != ".toml":
        _read_file(wanted, path, constraining=False)
    elif exported := locks.export_uv_lock(path.parent, root):
        _take_lines(wanted, exported.lines, exported.folder / "uv.lock", exported.folder)
    else:
        wanted.constraints += locks.pins(path.parent)
        _take_own(wanted, PyProject(path), ())
    wanted.deciding += [file for file in (root / "uv.toml",) if file.is_file()]
    if (root / "pyproject.toml").is_file():
        wanted.uv_settings = PyProject(root / "pyproject.toml").at("tool", "uv")
    return wanted


def _read_file(wanted: Wanted, path: Path, constraining: bool) -> None:
    if not wanted.first_time(path, constraining):
        return
    try:
        if path.stat().st_size > SIZE_LIMIT_MIB << 20:
            raise SetupError(f"{_shown(path)} is larger than {SIZE_LIMIT_MIB} MiB, the limit.", FORMATS)
        data = path.read_bytes()
        # PowerShell saves `pip freeze` as UTF-16, and pip reads that.
        text = data.decode(json.detect_encoding(data), errors="replace")
    except OSError as error:
        raise SetupError(f"{_shown(path)} cannot be read: {error.strerror}.", "Check the path.") from error
    _take_lines(wanted, text.splitlines(), path, wanted.root, constraining)


def _take_lines(wanted: Wanted, lines: Iterable[str], file: Path, base: Path, constraining: bool = False) -> None:
    for number, line in _logical_lines(lines):
        where = f"{_shown(file)}, line {number}"
        option = OPTION.fullmatch(line)
        name, value = (option["name"], option["value"].strip("'\"")) if option else ("", line)
        if name in ("-r", "--requirement", "-c", "--constraint") and "://" not in value:
            included = (file.parent / value.replace("\\", "/")).resolve()
            if not included.is_file():
                raise SetupError(f"{where} includes {value}, and there is no such file.", "Check the path.")
            _read_file(wanted, included, constraining or name in ("-c", "--constraint"))
        elif name in ("-f", "--find-links") and (folder := _existing(value, file.parent, base)):
            wanted.lines.append(f"--find-links {folder.as_uri()}")
            _depend_on(wanted, sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else [folder])
        elif name and name not in ("-e", "--editable"):
            wanted.lines.append(line)
        elif constraining:
            wanted.constraints.append(_checked(line, where))
        else:
            _take_requirement(wanted, value, where, (base, file.parent), editable=bool(name))


def _logical_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    pending: list[str] = []
    for number, typed in enumerate([*lines, ""], 1):
        line = re.sub(r"(^|\s)#.*", "", typed).strip()
        pending.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := " ".join(" ".join(pending).split()):
                yield number - len(pending) + 1, whole
            pending = []


def _take_requirement(wanted: Wanted, line: str, where: str, bases: tuple[Path, ...], editable: bool) -> None:
    local = LOCAL.fullmatch(line)
    typed = unquote(local["path"]).replace("\\", "/") if local else ""
    is_path = editable or typed.startswith(".") or "/" in typed or typed.endswith(ARCHIVES) or "file:" in line
    if not (local and is_path):
        wanted.lines.append(_checked(line, where))
        return
    if not (path := _existing(typed, *bases)):
        raise SetupError(f"{where} names {typed}, which does not exist.", f"Paths are relative to {bases[0]}.")
    extras = tuple(re.findall(r"[\w.-]+", local["extras"] or local["named_extras"] or ""))
    if path.is_dir() and (editable or path == wanted.root) and path.is_relative_to(wanted.root):
        _take_own(wanted, PyProject(path / "pyproject.toml"), extras)
        return
    wanted.lines.append(f"{_with_extras(path, extras)} {local['rest'] or ''}".strip())
    _depend_on(wanted, _files_of(path))
    wanted.needs_building |= path.suffix != ".whl"


def _take_own(wanted: Wanted, project: PyProject, extras: tuple[str, ...]) -> None:
    if not wanted.first_time(project.folder, extras):
        return
    if project.folder.is_relative_to(wanted.root):
        wanted.import_paths += [str(path.relative_to(wanted.root)) for path in project.import_paths()]
    dependencies = project.dependencies(extras)
    if dependencies is None:
        # Only its build backend knows them.
        wanted.lines.append(_with_extras(project.folder, extras))
        wanted.files += (files := _files_of(project.folder))
        wanted.deciding += [file for file in files if BUILD_FILES.fullmatch(file.name)]
        wanted.needs_building = True
        return
    if (package := project.package()) and package not in wanted.own:
        wanted.own.append(package)
    for file in project.dependency_files(extras):
        _read_file(wanted, file, constraining=False)
    for line in dependencies:
        where = _shown(project.path)
        requirement = Requirement(_checked(line, where))
        if package and canonicalize_name(requirement.name) == package.name:
            _take_own(wanted, project, tuple(sorted(requirement.extras)))
        elif source := project.source_of(requirement):
            _take_lines(wanted, [source], project.path, project.folder)
        else:
            _take_requirement(wanted, line, where, (project.folder,), editable=False)


def _checked(line: str, where: str) -> str:
    """A line with an address is left to uv, and so is never quoted here: it may hold a password."""
    if "://" not in line and "${" not in line:
        try:
            Requirement(line.partition(" --")[0])
        except InvalidRequirement as error:
            raise SetupError(
                f"{where}: {line[:80]!r} is not a requirement.", "Write one on each line, such as name==1.2.3."
            ) from error
    return line


def _existing(typed: str, *bases: Path) -> Path | None:
    return next(((base / typed).resolve() for base in bases if "://" not in typed and (base / typed).exists()), None)


def _files_of(path: Path) -> list[Path]:
    return list(filter(Path.is_file, list_project(path).paths)) if path.is_dir() else [path]


def _depend_on(wanted: Wanted, files: list[Path]) -> None:
    wanted.files += files
    wanted.deciding += files


def _with_extras(path: Path, extras: tuple[str, ...]) -> str:
    return path.as_uri() + (f"[{','.join(extras)}]" if extras else "")


def _shown(path: Path) -> str:
    return os.path.relpath(path)
