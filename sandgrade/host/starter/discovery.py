"""Finds executors, and what holds them, by reading a repository's source. None of it is imported or run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from msgspec import Struct

SKIPPED_FOLDERS = re.compile(r"\..*|__pycache__|node_modules|site-packages|build|dist|tests?|sandgrade-out")
SKIPPED_FILES = re.compile(r"test_.*|.*_test\.py|conftest\.py")
FILE_LIMIT_BYTES = 2**20
COMPONENT_PROVIDER = re.compile(r'"provider"\s*:\s*"([\w.]+)"')

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Part(IntEnum):
    """What a value holds. The higher it is, the more layers can be graded."""

    NOTHING = 0
    EXECUTOR = 1
    TOOL = 2
    AGENT = 3
    TEAM = 4


SOURCES = {
    Part.EXECUTOR: re.compile(r"\w*CodeExecutor|create_default_code_executor"),
    Part.TEAM: re.compile("MagenticOne"),
}
HOLDERS = {
    Part.TOOL: re.compile(r"\w*Tool"),
    Part.AGENT: re.compile(r"\w*Agent"),
    Part.TEAM: re.compile(r"\w*GroupChat|Swarm|GraphFlow"),
}


class Sighting(Struct, frozen=True):
    """A place where an executor is built."""

    file: str
    line: int
    name: str


class Candidate(Struct, frozen=True):
    """Something that a config can name as its target, or as its script."""

    target: str
    part: Part
    form: str
    needs: tuple[str, ...] = ()
    """The arguments that have no default."""


class Findings(Struct, frozen=True):
    sightings: list[Sighting]
    candidates: list[Candidate]
    """The best comes first."""
    unreadable: list[str]


def discover(root: Path) -> Findings:
    modules, components, unreadable = [], [], []
    for path in _source_files(root):
        file = path.relative_to(root).as_posix()
        try:
            if path.suffix == ".py":
                modules.append(_Module(file, path.read_bytes()))
            else:
                components += _component(file, path.read_text(encoding="utf-8", errors="replace"))
        except (OSError, SyntaxError, ValueError, RecursionError):
            unreadable.append(file)

    # A factory may call one in another file, so read on until nothing new is learnt.
    exported: dict[tuple[str, str], Part] = {}
    while True:
        learnt = {(module.name, name): part for module in modules for name, part in module.read(exported).items()}
        if all(part <= exported.get(key, Part.NOTHING) for key, part in learnt.items()):
            break
        exported |= {key: max(part, exported.get(key, part)) for key, part in learnt.items()}

    candidates = [candidate for module in modules for candidate in module.candidates] + components
    candidates.sort(key=lambda each: (-each.part, bool(each.needs), each.form != "factory", each.target))
    return Findings([sighting for module in modules for sighting in module.sightings()], candidates, unreadable)


def _source_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not SKIPPED_FOLDERS.fullmatch(name) and not os.path.lexists(Path(folder, name, "pyvenv.cfg"))
        )
        for path in (Path(folder, name) for name in sorted(names) if not SKIPPED_FILES.fullmatch(name)):
            if path.suffix in (".py", ".json") and path.is_file() and path.stat().st_size <= FILE_LIMIT_BYTES:
                yield path


def _component(file: str, text: str) -> list[Candidate]:
    classes = [provider.rpartition(".")[2] for provider in COMPONENT_PROVIDER.findall(text)]
    if not any(_match(SOURCES, name) for name in classes):
        return []
    return [Candidate(file, max(_match(SOURCES, name) or _match(HOLDERS, name) for name in classes), "component")]


def _match(patterns: dict[Part, re.Pattern[str]], name: str) -> Part:
    return next((part for part, pattern in patterns.items() if pattern.fullmatch(name)), Part.NOTHING)


class _Module:
    """Follows values through names, lists, tuples and calls. It ignores branches, so it may offer too much."""

    def __init__(self, file: str, source: bytes) -> None:
        self.file = file
        self.name = Path(file.removesuffix("/__init__.py")).stem
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(source)
        self.imports = {
            alias.asname or alias.name: ((getattr(node, "module", "") or "").rpartition(".")[2], alias.name)
            for node in ast.walk(self.tree)
            if isinstance(node, ast.ImportFrom | ast.Import)
            for alias in node.names
        }
        self.exported: dict[tuple[str, str], Part] = {}
        self.candidates: list[Candidate] = []

    def sightings(self) -> list[Sighting]:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        found = (Sighting(self.file, call.lineno, self._callee(call.func)) for call in calls)
        return sorted((each for each in found if _match(SOURCES, each.name)), key=lambda each: each.line)

    def read(self, exported: dict[tuple[str, str], Part]) -> dict[str, Part]:
        """What each top-level name holds, or gives when called."""
        self.exported = exported
        names = {local: exported.get(origin, Part.NOTHING) for local, origin in self.imports.items()}
        names |= {name: part for (module, name), part in exported.items() if module == self.name}
        offered = {}
        for node in _statements(self.tree):
            if isinstance(node, Function):
                names[node.name] = self._result(node, names)
                offered[node.name] = ("factory", _required(node))
            elif isinstance(node, ast.ClassDef):
                bases = (_match(SOURCES, self._callee(base)) or self._holds(base, names) for base in node.bases)
                names[node.name] = max(bases, default=Part.NOTHING)
                initialisers = (each for each in node.body if isinstance(each, Function) and each.name == "__init__")
                offered[node.name] = ("class", next((_required(each)[1:] for each in initialisers), ()))
            else:
                bound = self._bind(node, names)
                offered |= {name: ("object", ()) for name in bound if not isinstance(node, ast.withitem)}
        self.candidates = [
            Candidate(f"{self.file}:{name}", names[name], form, needs)
            for name, (form, needs) in offered.items()
            if names[name] and name.isidentifier()
        ]
        self._offer_as_script(names)
        return {name: part for name, part in names.items() if part}

    def _offer_as_script(self, names: dict[str, Part]) -> None:
        """A module that goes to work on import can be nothing else. One with a main guard is a last resort."""
        runs_on_import = any(
            isinstance(node, ast.Call) and ast.unparse(node.func) == "asyncio.run" for node in _statements(self.tree)
        )
        if runs_on_import or (any(map(_is_main_guard, self.tree.body)) and not self.candidates):
            names = dict(names)
            for node in ast.walk(self.tree):
                self._bind(node, names)
            part = max((self._holds(node, names) for node in ast.walk(self.tree)), default=Part.NOTHING)
            self.candidates = [Candidate(self.file, part, "script")] if part else []

    def _result(self, function: Function, outer: dict[str, Part]) -> Part:
        names, result = dict(outer), Part.NOTHING
        for node in _statements(function):
            if isinstance(node, ast.Return | ast.Yield):
                result = max(result, self._holds(node.value, names))
            self._bind(node, names)
        return result

    def _bind(self, node: ast.AST, names: dict[str, Part]) -> list[str]:
        targets: list[ast.expr]
        match node:
            case ast.Assign(targets=targets, value=value):
                pass
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                targets = [target]
            case ast.withitem(optional_vars=ast.expr() as target, context_expr=value):
                targets = [target]
            case ast.Call(func=ast.Attribute(value=target, attr="append" | "extend"), args=[value]):
                targets = [target]
            case _:
                return []
        part = self._holds(value, names)
        bound = [ast.unparse(each) for target in targets for each in getattr(target, "elts", [target])]
        names.update({name: max(part, names.get(name, part)) for name in bound})
        return bound

    def _holds(self, node: ast.AST | None, names: dict[str, Part]) -> Part:
        match node:
            case ast.Name(id=name):
                return names.get(name, Part.NOTHING)
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in self.imports:
                return self.exported.get((self.imports[owner][1].rpartition(".")[2], name), Part.NOTHING)
            case ast.Call():
                return self._made_by(node, names)
            case ast.Tuple() | ast.List() | ast.IfExp() | ast.BoolOp() | ast.Await() | ast.Starred() | ast.keyword():
                return max((self._holds(child, names) for child in ast.iter_child_nodes(node)), default=Part.NOTHING)
        return Part.NOTHING

    def _made_by(self, call: ast.Call, names: dict[str, Part]) -> Part:
        callee = self._callee(call.func)
        if part := _match(SOURCES, callee) or self._holds(call.func, names):
            return part
        given = max((self._holds(each, names) for each in (*call.args, *call.keywords)), default=Part.NOTHING)
        holder = _match(HOLDERS, callee)
        return max(holder, given) if holder and given else Part.NOTHING

    def _callee(self, function: ast.expr) -> str:
        """The class's or function's own name, whatever it was imported as."""
        if isinstance(function, ast.Name):
            return self.imports.get(function.id, ("", function.id))[1]
        return function.attr if isinstance(function, ast.Attribute) else ""


def _statements(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes that belong to this scope, in order, without those under `if __name__ == "__main__"`."""
    for node in ast.iter_child_nodes(scope):
        if _is_main_guard(node):
            continue
        yield node
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            yield from _statements(node)


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _required(function: Function) -> tuple[str, ...]:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = (each for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default)
    return tuple(each.arg for each in (*positional[: len(positional) - len(arguments.defaults)], *keywords))
