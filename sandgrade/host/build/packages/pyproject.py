"""What a pyproject.toml says without its build backend being run."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sandgrade.errors import SetupError
from sandgrade.host.build.packages.wanted import OwnPackage
from sandgrade.system.user_files import read_text

SIZE_LIMIT_MIB = 32
POETRY_CLAUSE = re.compile(r"(?P<operator>\^|~=?|[<>=!]=?)?\s*(?P<version>\d[\w.*+!-]*)")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, "file", SIZE_LIMIT_MIB))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{os.path.relpath(path)} is not valid TOML: {error}.", "Mend that line.") from error


class PyProject:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self._has_setup = any((self.folder / name).is_file() for name in ("setup.py", "setup.cfg"))
        self._document = {} if self._has_setup and not path.exists() else read_toml(path)

    def at(self, *keys: str) -> Any:
        """The value under those keys, or an empty table."""
        value: Any = self._document
        for key in keys:
            value = value.get(key, {}) if isinstance(value, dict) else {}
        return value

    def package(self) -> OwnPackage | None:
        table = self.at("tool", "poetry") | self.at("project")
        if "name" not in table:
            return None
        scripts = tuple((name, value) for name, value in table.get("scripts", {}).items() if isinstance(value, str))
        return OwnPackage(canonicalize_name(str(table["name"])), str(table.get("version", "0")), scripts)

    def import_paths(self) -> list[Path]:
        setuptools = self.at("tool", "setuptools", "package-dir", "") or "src"
        found = self.at("tool", "setuptools", "packages", "find", "where")
        poetry = [each.get("from", ".") for each in self.at("tool", "poetry", "packages")]
        hatch = [Path(each).parent for each in self.at("tool", "hatch", "build", "targets", "wheel", "packages")]
        places = dict.fromkeys(self.folder / place for place in (setuptools, *found, *poetry, *hatch, "."))
        return list(filter(Path.is_dir, places))

    def dependencies(self, extras: tuple[str, ...]) -> list[str] | None:
        """None if only the build backend knows them."""
        project, poetry = self.at("project"), self.at("tool", "poetry", "dependencies")
        if poetry and "dependencies" not in project:
            chosen = [name for extra in extras for name in self.at("tool", "poetry", "extras", extra)]
            return [line for name, value in poetry.items() for line in _from_poetry(name, value, name in chosen)]
        if not (project or self._has_setup):
            raise SetupError(
                f"{os.path.relpath(self.path)} lists no dependencies: it has no [project] table.",
                "Name the requirements file instead.",
            )
        if not project or ("dependencies" in project.get("dynamic", ()) and not self.dependency_files(())):
            return None
        optional = {canonicalize_name(name): lines for name, lines in project.get("optional-dependencies", {}).items()}
        lists = [project.get("dependencies", []), *(optional.get(canonicalize_name(extra), []) for extra in extras)]
        if not all(isinstance(lines, list) and all(isinstance(line, str) for line in lines) for lines in lists):
            raise SetupError(
                f"The dependencies in {os.path.relpath(self.path)} are not a list of strings.",
                'Write them as dependencies = ["name==1.2.3"].',
            )
        return [line for lines in lists for line in lines]

    def dependency_files(self, extras: tuple[str, ...]) -> list[Path]:
        keys = [("dependencies",), *(("optional-dependencies", extra) for extra in extras)]
        named = [self.at("tool", "setuptools", "dynamic", *key, "file") for key in keys]
        return [self.folder / name for names in named for name in ([names] if isinstance(names, str) else names)]

    def source_of(self, requirement: Requirement) -> str | None:
        """The line for a dependency that comes from somewhere else than an index."""
        sources = self.at("tool", "poetry", "dependencies") | self.at("tool", "uv", "sources")
        name = canonicalize_name(requirement.name)
        source = next((each for key, each in sources.items() if canonicalize_name(key) == name), None)
        if not isinstance(source, dict):
            return None
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        if source.get("workspace"):
            members = (path for glob in self.at("tool", "uv", "workspace", "members") for path in self._members(glob))
            return next((f"-e {each.folder}{extras}" for each in members if each._is_called(name)), None)
        if "path" in source:
            return f"{'-e ' * bool(source.get('editable') or source.get('develop'))}./{source['path']}{extras}"
        if "git" in source:
            revision = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
            return f"{name}{extras} @ git+{source['git'].removeprefix('git+')}{revision}"
        return f"{name}{extras} @ {source['url']}" if "url" in source else None

    def _members(self, glob: str) -> list["PyProject"]:
        return [PyProject(path) for path in sorted(self.folder.glob(f"{glob}/pyproject.toml"))]

    def _is_called(self, name: str) -> bool:
        return canonicalize_name(self.at("project", "name") or "") == name


def _from_poetry(name: str, value: Any, chosen: bool) -> list[str]:
    if isinstance(value, list):
        return [line for each in value for line in _from_poetry(name, each, chosen)]
    table = value if isinstance(value, dict) else {"version": str(value)}
    if name == "python" or (table.get("optional") and not chosen):
        return []
    versions = ",".join(operator + version for operator, version in _bounds(table.get("version", "")))
    markers = [f"python_version {operator} '{version}'" for operator, version in _bounds(table.get("python", ""))]
    markers += [f"({table['markers']})"] if "markers" in table else []
    markers += [f"sys_platform == '{table['platform']}'"] if "platform" in table else []
    extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    return [f"{name}{extras}{versions}; {' and '.join(markers)}".removesuffix("; ")]


def _bounds(constraint: str) -> list[tuple[str, str]]:
    """Poetry's ^ and ~ as comparisons. Of alternatives, the last is the newest."""
    bounds = []
    for operator, version in POETRY_CLAUSE.findall(constraint.rpartition("|")[2]):
        if operator in ("^", "~"):
            parts = [int(part) for part in re.findall(r"(?:^|\.)(\d+)", version)[:3]]
            first_not_zero = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
            kept = first_not_zero if operator == "^" else min(1, len(parts) - 1)
            bounds += [(">=", version), ("<", ".".join(map(str, [*parts[:kept], parts[kept] + 1])))]
        else:
            bounds.append(("==" if operator in ("", "=") else operator, version))
    return bounds
