"""Which packages a Python program runs on: the nearest list of them, or else what its own text says."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sandgrade.source.files import files_named, is_notebook, table_in, text_of
from sandgrade.source.imports import Import, prefixes
from sandgrade.source.reading import Reader

KNOWN: dict[str, dict[str, str]] = tomllib.loads(resources.files(__package__).joinpath("known.toml").read_text("utf-8"))
USUAL = ("requirements.txt", "pyproject.toml")
LISTS = r"pyproject\.toml|[\w.-]*requirements?[\w.-]*\.(txt|in)"
LOCKS = r"(uv|poetry|pdm)\.lock"
NOT_FOR_RUNNING = re.compile(r"(?i)dev|test|doc|lint")
DECLARES_DEPENDENCIES = re.compile(r"^\s*\[(project|tool\.poetry)[].]", re.MULTILINE)
BUILDS_A_PACKAGE = re.compile(r"setuptools|distutils")
INLINE_METADATA = re.compile(r"^# /// script\n((?:#.*\n)+?)# ///$", re.MULTILINE)
PIP_INSTALL = re.compile(r"""(?:pip3? +install|uv add) +([^#\n`&|;]*)""")
COMES_WITH_AUTOGEN = frozenset(
    "aiofiles autogen-agentchat autogen-core autogen-ext[docker,openai] docker openai pillow pydantic requests "
    "typing-extensions".split()
)


@cache
def packages_for(dotted: str) -> list[str]:
    """Only those that are well known, since the package with a module's name may be a stranger's."""
    return [KNOWN["packages"][prefix] for prefix in prefixes(dotted) if prefix in KNOWN["packages"]]


def name_in(line: str) -> str:
    """The package that a requirement names."""
    return canonicalize_name(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def imported_by(files: Iterable[Path], reader: Reader) -> set[str]:
    """The full names of what is not the project's own."""
    return {each.dotted for file in files for each, place in reader.imports(file) if each.top and not place}


def requirements_of(files: Sequence[Path], reader: Reader) -> tuple[Path | None, tuple[str, ...]]:
    """Its list, or else the lines that stand for one. With neither, the AutoGen beside sandgrade is enough."""
    file, known = files[0], {name for each in imported_by(files, reader) for name in packages_for(each)}
    if inline := inline_requirements(file):
        return None, tuple(inline)
    installed = installed_by(reader.text(file)) if is_notebook(file) else []
    stands_alone = set(map(name_in, installed)) & set(map(name_in, known))
    folders = reader.finder.folders(file.parent)
    if not stands_alone and (listed := _nearest_list(folders, known)):
        return listed, ()
    if not installed:
        readmes = [each for folder in folders for each in files_named(folder, "readme.*")][:1]
        graphs = (table_in(folder / "langgraph.json").get("dependencies") for folder in folders)
        installed = valid(next((each for each in graphs if isinstance(each, list)), []))
        # A README may also say how to install the project itself, or the tools that develop it.
        tops = {name_in(each.partition(".")[0]) for each in imported_by(files, reader)} | set(map(name_in, known))
        installed += [line for each in readmes for line in installed_by(text_of(each)) if name_in(line) in tops]
    known.discard("ipython" if is_notebook(file) else "")
    uses_autogen = any(name.startswith("autogen") for name in known)
    if not installed and known <= COMES_WITH_AUTOGEN:
        return None, ()
    extra = ["autogen-agentchat", "autogen-ext[docker,openai]"] * uses_autogen
    return None, tuple(dict.fromkeys([*installed, *extra, *sorted(known)]))


def named_in_the_project(module: str, root: Path) -> list[str]:
    """The package of that name, if another of the project's lists or its README has it. That is no guess."""
    dependencies = table_in(root / "pyproject.toml", "project").get("dependencies")
    lines = [line for path in _lists_in(root) if path.suffix != ".toml" for line in text_of(path).splitlines()]
    lines += [line for path in files_named(root, "readme.*") for line in installed_by(text_of(path))]
    lines += dependencies if isinstance(dependencies, list) else []
    return [line for line in valid(lines) if name_in(line) == name_in(module)][:1]


def left_out_of(listed: Path, files: Sequence[Path], reader: Reader) -> list[str]:
    """The well-known packages that the files always import, and that the list does not name."""
    named = set(map(name_in, re.findall(r"\w[\w.-]*", text_of(listed).replace("\0", ""))))
    needed = _always_imported(files, reader)
    return sorted({line for each in needed for line in packages_for(each.dotted) if name_in(line) not in named})


def is_a_list(path: Path) -> bool:
    return bool(DECLARES_DEPENDENCIES.search(text_of(path))) if path.suffix == ".toml" else path.is_file()


def needs_only_autogen(files: Sequence[Path]) -> bool:
    """Whether all that they must import comes with Python, sandgrade or its AutoGen."""
    reader = Reader(Path(os.path.commonpath([Path.cwd(), *files])))
    needed = _always_imported(files, reader)
    outside = (each for each in needed if each.top not in (*sys.stdlib_module_names, "sandgrade", ""))
    return all(set(packages_for(each.dotted) or [each.top]) <= COMES_WITH_AUTOGEN for each in outside)


def inline_requirements(file: Path) -> list[str]:
    """Those in a script's own `# /// script` block."""
    if is_notebook(file) or not (block := INLINE_METADATA.search(text_of(file))):
        return []
    with suppress(ValueError, RecursionError, TypeError):
        return valid(tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", []))
    return []


def installed_by(text: str) -> list[str]:
    """An option may take a value, such as a file or an index, which must not be taken for a package."""
    commands = PIP_INSTALL.findall(text)
    plain = (re.sub(r" -(r|c|e|i|f|t|-target|-[\w-]*(url|links))[ =]+\S+", "", f" {each}") for each in commands)
    return valid([word.rstrip(".,").strip("'\"") for command in plain for word in command.split()])


def valid(lines: Iterable[object]) -> list[str]:
    kept = []
    for line in map(str, lines):
        with suppress(InvalidRequirement):
            Requirement(line)
            kept.append(line)
    return kept


def _always_imported(files: Sequence[Path], reader: Reader) -> list[Import]:
    """Of what is not the project's own."""
    return [each for file in files for each, place in reader.imports(file) if each.certain and not place]


def _nearest_list(folders: list[Path], known: set[str]) -> Path | None:
    """The nearest that names a package which the program imports, or else the nearest of all."""
    lists = [path for folder in folders for path in _lists_in(folder)]
    for_running = [path for path in lists if not NOT_FOR_RUNNING.search(path.name)]
    words = {name_in(name).partition("-")[0] for name in known}
    naming = (path for path in (*for_running, *lists) if words & set(re.findall(r"[a-z]+", _listed_in(path).lower())))
    filled = (path for path in for_running if _listed_in(path).strip())
    return next(naming, None) or next(filled, None) or next((path for path in lists if path.name == USUAL[0]), None)


def _lists_in(folder: Path) -> list[Path]:
    """A lock says best what ships. A setup.py is named by the pyproject.toml that may be beside it."""
    paths = [*files_named(folder, LISTS), *files_named(folder / "requirements", r".*\.txt")]
    paths = [*filter(is_a_list, paths)]
    usual = USUAL[::-1] if files_named(folder, LOCKS) else USUAL
    paths.sort(key=lambda path: (*usual, path.name.lower()).index(path.name.lower()))
    return paths or [each for each in files_named(folder, r"setup\.py") if BUILDS_A_PACKAGE.search(text_of(each))]


def _listed_in(path: Path) -> str:
    """`uv init` leaves a pyproject.toml that lists nothing."""
    is_empty = re.search(r"(?m)^dependencies *= *\[\s*\]", text := text_of(path))
    return "" if is_empty else text
