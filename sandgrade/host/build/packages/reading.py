"""Finds the local files and packages that a project's requirements lead to. All other lines are left to uv."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

from sandgrade.discovery.packages import name_in
from sandgrade.errors import SetupError
from sandgrade.host.build.packages import locks
from sandgrade.host.build.packages.pyproject import PyProject
from sandgrade.host.build.packages.wanted import PYTHONS, Wanted, extras_in
from sandgrade.host.range.project import list_project

SIZE_LIMIT_MIB = 4
OPTION = re.compile(r"(?P<name>--[a-z-]+|-[a-z])[ =]*(?P<value>.*)")
QUOTED = re.compile(r"""^(['"])(.*)\1$""")
FROM_A_SHELL = re.compile(r"""["'`]|[!%]?pip3? install """)
COMMENT = re.compile(r"(^|\s)#.*")
LOCAL = re.compile(
    r"(?:[\w.-]+ ?(?:\[[^]]*\])? ?@ ?)?(?:file:(?://)?)?"
    r"(?P<path>[^:;#[]+?)(?:#egg=[\w.-]+)?(?:\[[^]]*\])? ?(?P<rest>(?:;| --hash).*)?"
)
# `pip freeze` gives the folder in which conda's own builders made a package.
BUILT_BY_CONDA = re.compile(r" @ file:///\S*(conda|croot|feedstock|/ci\w*/|/abs_|/build/)\S*_\d{13}/work\S*")
# uv may build an editable even where building is forbidden, and a file at an address may name one.
UNSEEN = re.compile(r"(^|\s)(-[erc]|--(editable|requirement|constraint))")
ARCHIVES = (".whl", ".tar.gz", ".zip")
BUILD_FILES = re.compile(r"setup\.(py|cfg)|pyproject\.toml|.*requirements.*\.(txt|in)")
OTHER_FORMATS = re.compile(r"pipfile(\.lock)?|.*\.ya?ml|setup\.(py|cfg)|(uv|poetry|pdm)\.lock")
FORMATS = "`[service] requirements` takes a requirements file, a pyproject.toml or a package.json."


def read_wanted(root: Path, name: str) -> Wanted:
    wanted, path = Wanted(root), Path(os.path.realpath(root / name))
    if OTHER_FORMATS.fullmatch(path.name.lower()):
        raise SetupError(f"{name} is not a requirements file.", f"{FORMATS} A lock file beside it is found.")
    try:
        project = PyProject(path if path.suffix.lower() == ".toml" else path.with_name("pyproject.toml"))
        workspace = project.workspace(root)
        wanted.allowed_pythons = tuple(filter(project.allows, PYTHONS))
        for each in (project, workspace, PyProject(root / "pyproject.toml")):
            wanted.add_settings(each.uv_settings())
        if project.path != path:
            _read_file(wanted, path, constraining=False)
        elif (workspace.folder / "uv.lock").is_file():
            _take_uv_lock(wanted, project, workspace)
        else:
            beside = filter(Path.is_file, map(path.with_name, locks.BESIDE_A_PYPROJECT))
            wanted.constraints += locks.pins(lock) if (lock := next(beside, None)) else []
            _take_own(wanted, project, ())
    except OSError as error:
        raise SetupError(f"A path in {name} cannot be read: {error.strerror}.", "Check its paths.") from error
    except (AttributeError, KeyError, TypeError, ValueError, NotImplementedError) as error:
        cause = f"{name}, or a file that it leads to, has a setting of the wrong form: {error}."
        raise SetupError(cause, "`uv lock --dry-run` or `poetry check` says which.") from error
    wanted.needs_building |= any(map(UNSEEN.search, (*wanted.lines, *wanted.constraints)))
    # A package of the project's own must never be looked for on an index.
    wanted.lines = [line for line in wanted.lines if name_in(line) not in {each.name for each in wanted.own}]
    return wanted


def _take_uv_lock(wanted: Wanted, project: PyProject, workspace: PyProject) -> None:
    wanted.locked = True
    lock = workspace.folder / "uv.lock"
    _take_lines(wanted, locks.export_uv_lock(lock, project.folder), lock, workspace.folder)
    _take_own(wanted, project, ())
    # An export does not say which index a package is from.
    for each in (workspace, *workspace.members()):
        wanted.add_settings({"index": each.indexes()})
        for name, sources in each.uv_sources(()).items():
            wanted.add_sources(name, [source for source in sources if "index" in source])


def _read_file(wanted: Wanted, path: Path, constraining: bool) -> None:
    if not wanted.first_time(path, constraining):
        return
    try:
        if path.stat().st_size > SIZE_LIMIT_MIB << 20:
            raise SetupError(f"{os.path.relpath(path)} is larger than {SIZE_LIMIT_MIB} MiB, the limit.", FORMATS)
        data = path.read_bytes()
    except OSError as error:
        raise SetupError(f"{os.path.relpath(path)} cannot be read: {error.strerror}.", "Check the path.") from error
    # PowerShell saves `pip freeze` as UTF-16, and pip reads that.
    _take_lines(wanted, data.decode(json.detect_encoding(data), errors="replace"), path, wanted.root, constraining)


def _take_lines(wanted: Wanted, text: str, file: Path, base: Path, constraining: bool = False) -> None:
    bare = "".join(COMMENT.sub("", line).strip() + "\n" for line in text.splitlines())
    for typed in filter(str.strip, bare.replace("\\\n", " ").replace("${PROJECT_ROOT}", str(base)).split("\n")):
        line = " ".join(typed.split())
        option = OPTION.fullmatch(line)
        name, value = (option["name"], QUOTED.sub(r"\2", option["value"])) if option else ("", line)
        if FROM_A_SHELL.match(line):
            raise SetupError(
                f"{os.path.relpath(file)} has a line that is no requirement: {line[:200]}",
                "Write one package on each line, with no quotes and no `pip install`, as in: autogen-ext[docker]",
            )
        if name in ("-c", "--constraint") and Path(value).name in ("uv.lock", *locks.BESIDE_A_PYPROJECT):
            wanted.constraints += locks.pins(_existing(value, file, file.parent))
        elif name in ("-r", "--requirement", "-c", "--constraint") and "://" not in value:
            _read_file(wanted, _existing(value, file, file.parent), constraining or name in ("-c", "--constraint"))
        elif name in ("-f", "--find-links") and any((each / value).exists() for each in (file.parent, base)):
            folder = _existing(value, file, file.parent, base)
            wanted.lines.append(f"--find-links {folder.as_uri()}")
            wanted.depend_on(sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else [folder])
        elif name not in ("", "-e", "--editable"):
            wanted.lines.append(line)
        elif constraining:
            wanted.constraints.append(value)
        else:
            _take_requirement(wanted, value, file, base, editable=bool(name))


def _take_requirement(wanted: Wanted, line: str, file: Path, base: Path, editable: bool) -> None:
    line = BUILT_BY_CONDA.sub("", line)
    local = LOCAL.fullmatch(line)
    typed = unquote(local["path"]).replace("\\", "/") if local else ""
    if not (local and (editable or typed[0] == "." or "/" in typed or typed.endswith(ARCHIVES) or "file:" in line)):
        wanted.lines.append(line)
        return
    path, extras = _existing(typed, file, base, file.parent), extras_in(line)
    if path.is_dir() and (editable or path == wanted.root) and path.is_relative_to(wanted.root):
        _take_own(wanted, PyProject(path / "pyproject.toml"), extras)
        return
    wanted.lines.append(f"{_with_extras(path, extras)} {local['rest'] or ''}".strip())
    wanted.depend_on(_files_of(path))
    wanted.needs_building |= path.suffix != ".whl"


def _take_own(wanted: Wanted, project: PyProject, extras: tuple[str, ...]) -> None:
    if not wanted.first_time(project.folder, extras):
        return
    if project.folder.is_relative_to(wanted.root):
        wanted.import_paths += [str(path.relative_to(wanted.root)) for path in project.import_paths()]
    dependencies = [] if wanted.locked else project.dependencies(extras)
    if dependencies is None:
        # Only its build backend knows them.
        wanted.lines.append(_with_extras(project.folder, extras))
        wanted.files += (files := _files_of(project.folder))
        wanted.deciding += [file for file in files if BUILD_FILES.fullmatch(file.name)]
        wanted.needs_building = True
        return
    if (package := project.package()) and package not in wanted.own:
        wanted.own.append(package)
    workspace = project.workspace(wanted.root)
    wanted.add_settings({"index": [*project.indexes(), *workspace.indexes()]})
    sources = workspace.uv_sources(extras) | project.uv_sources(extras)
    for file in () if wanted.locked else project.dependency_files(extras):
        _read_file(wanted, file, constraining=False)
    for line, poetry_source in dependencies:
        name = name_in(line)
        if package and name == package.name:
            _take_own(wanted, project, extras_in(line))
        elif local := next((each for each in sources.get(name, ()) if {"path", "workspace"} & set(each)), None):
            path = local.get("path") or workspace.member_called(name).folder
            editable = "workspace" in local or bool(local.get("editable"))
            _take_requirement(wanted, _with_extras(Path(path), extras_in(line)), project.path, project.folder, editable)
        else:
            wanted.add_sources(name, [poetry_source] if poetry_source else sources.get(name, []))
            _take_lines(wanted, line, project.path, project.folder)


def _existing(typed: str, file: Path, *bases: Path) -> Path:
    for path in (base / typed.replace("\\", "/") for base in bases):
        if path.exists():
            return path.resolve()
    cause = f"{os.path.relpath(file)} names {typed[:200]}, which does not exist."
    raise SetupError(cause, f"The path is relative to {bases[0]}.")


def _files_of(path: Path) -> list[Path]:
    return list(filter(Path.is_file, list_project(path).paths)) if path.is_dir() else [path]


def _with_extras(path: Path, extras: tuple[str, ...]) -> str:
    return path.as_uri() + (f"[{','.join(extras)}]" if extras else "")
