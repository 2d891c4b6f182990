"""Adds a package to the user's requirements."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.host.fix.changes import Files
from sandgrade.host.job import Target
from sandgrade.host.starter.requirements import inline_requirements

DEPENDENCIES = re.compile(r"^[ \t]*dependencies[ \t]*=[ \t]*\[(?P<space>\s*)", re.MULTILINE)
POETRY = re.compile(r"^\[tool\.poetry\.dependencies\][^\r\n]*(?P<space>\r?\n)", re.MULTILINE)
INLINE = re.compile(rb"^# dependencies *= *\[(?P<space>\r?\n#[ \t]*| *)", re.MULTILINE)
LOCKS = {"uv.lock": "uv add", "poetry.lock": "poetry add", "pdm.lock": "pdm add"}


def requirements_file(target: Target, near: Path) -> Path | None:
    """The one that the config names, or else the nearest. A list that sandgrade made up is none of the project's."""
    root = target.root or near
    if name := target.config.service.requirements:
        return file if (file := (root / name).resolve()).is_relative_to(root) else None
    folders = (folder for folder in near.parents if folder.is_relative_to(root))
    files = (folder / name for folder in folders for name in ("requirements.txt", "pyproject.toml"))
    return next((file for file in files if file.is_file() and _lists_packages(file)), None)


def requiring(file: Path, packages: Iterable[str]) -> Files:
    """Nothing, if the file or its lock has them already."""
    content = file.read_bytes()
    # Python's "utf-16" would put this machine's byte order in the place of the file's.
    encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(content[:2], "utf-8")
    text = before = content.decode(encoding, errors="surrogateescape")
    for package in packages:
        if not _provides(file, text, package):
            _refuse_if_locked(file, text, package)
            text = _in_pyproject(file, text, package) if file.suffix.lower() == ".toml" else _appended(text, package)
    return {file: text.encode(encoding, errors="surrogateescape")} if text != before else {}


def requiring_inline(script: Path, content: bytes, packages: Iterable[str]) -> Files:
    """For a script with a `# /// script` block."""
    listed = inline_requirements(script)
    missing = [package for package in packages if listed and not _names(listed, package)]
    if not (missing and (found := INLINE.search(content))):
        return {}
    entries = b"".join(b'"%s",%s' % (package.encode(), found["space"] or b" ") for package in missing)
    return {script: content[: found.end()] + entries + content[found.end() :]}


def _lists_packages(file: Path) -> bool:
    return file.suffix != ".toml" or b"dependencies" in file.read_bytes()


def _provides(file: Path, text: str, package: str) -> bool:
    if file.suffix.lower() != ".toml":
        lines = text.removeprefix("\ufeff").splitlines()
    elif (lock := file.with_name("uv.lock")).is_file():
        return f"name = {json.dumps(package)}".encode() in lock.read_bytes().splitlines()
    else:
        lines = _dependencies(text)
    return _names(lines, package)


def _names(lines: Iterable[str], package: str) -> bool:
    named = re.compile(rf"\s*({package}(?![\w.-])|autogen.ext\s*\[([^]]*,)?\s*{package}\s*[],])", re.IGNORECASE)
    return any(map(named.match, lines))


def _dependencies(text: str) -> list[str]:
    try:
        document = tomllib.loads(text.removeprefix("\ufeff"))
        poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {})
        return [*map(str, document.get("project", {}).get("dependencies", ())), *poetry]
    except (ValueError, AttributeError, TypeError):
        return []


def _refuse_if_locked(file: Path, text: str, package: str) -> None:
    """A lock file is its own tool's to write."""
    tools = [tool for lock, tool in LOCKS.items() if file.suffix.lower() == ".toml" and file.with_name(lock).is_file()]
    if tools or "--hash" in text:
        remedy = f"Run `{tools[0]} {package}`" if tools else "Add it with the tool that wrote the hashes"
        raise SetupError(
            f"The patch needs the package {package}, and the versions in {os.path.relpath(file)} are locked.",
            f"{remedy}, and then `sandgrade fix` again.",
        )


def _appended(text: str, package: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    return text + newline * (bool(text) and not text.endswith("\n")) + package + newline


def _in_pyproject(file: Path, text: str, package: str) -> str:
    """Each place that looks right is tried, and the parser says which one is."""
    places = [(found, f'"{package}",{found["space"] or " "}') for found in DEPENDENCIES.finditer(text)]
    places += [(found, f'{package} = "*"{found["space"]}') for found in POETRY.finditer(text)]
    for found, entry in places:
        if package in _dependencies(changed := text[: found.end()] + entry + text[found.end() :]):
            return changed
    raise SetupError(
        f"The patch needs the package {package}, and {os.path.relpath(file)} has no list of dependencies to put it in.",
        "Add it to your project's dependencies, and run `sandgrade fix` again.",
    )
