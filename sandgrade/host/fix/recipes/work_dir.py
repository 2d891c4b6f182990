"""What a program does with its executor's folder. The range runs only scripted code, so it cannot see that."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from sandgrade.host.fix.source import Call, Module, Source

OWN_FOLDER = re.compile(
    r"((\w+\.)?Path\(|str\(|os\.path\.(abspath|dirname|realpath)\()*"
    r"('\.?/?'|(\w+\.)*(getcwd|cwd|home)\(\)|__file__)?(\)|\.parent|\.(resolve|absolute)\(\))*"
)
WRITES = re.compile(r"write_\w+|to_\w+|copy\w*|move|save\w*|extractall|urlretrieve|download\w*")
NOT_DATA = (".py", ".pyc", ".sh", ".png", ".jpg", ".jpeg", ".svg")


def is_the_project(source: Source, module: Module, folder: ast.expr) -> bool:
    """Code that could write there could change the program."""
    if OWN_FOLDER.fullmatch(ast.unparse(source.definition(module, folder)[1])):
        return True
    paths = [(source.root / name).resolve() for name in _spellings(source, module, folder)]
    return any(each.path.is_relative_to(path) for path in paths for each in source.modules)


def sign_of_inputs(source: Source, module: Module, folder: ast.expr) -> str | None:
    """Why the code seems to be handed files through the folder, if it does."""
    spellings = _spellings(source, module, folder)
    for each in source.modules:
        mentions = _Mentions(each, spellings, ast.unparse(folder))
        if call := next((call for call in each.calls if _writes(call) and mentions.are_in(call.node)), None):
            return f"{call.location.file}:{call.location.line} writes there"
    files = (file for name in spellings for file in sorted(_listing(source.root / name)))
    for file in (file for file in files if file.suffix.lower() not in NOT_DATA and not file.name.startswith(".")):
        if any(file.name.encode(errors="replace") in each.content for each in source.modules):
            return f"your program names {file.name}, which lies there"
    return None


def _spellings(source: Source, module: Module, folder: ast.expr) -> set[str]:
    """The folder's path, as far as the source spells it out."""
    home, value = source.definition(module, folder)
    texts = (source.constant(home, node) for node in ast.walk(value) if isinstance(node, ast.expr))
    return {text.removeprefix("./").rstrip("/") for text in texts if isinstance(text, str)} - {"", "."}


class _Mentions:
    """Of the folder in one module: by its path, or by a name that is made from it."""

    def __init__(self, module: Module, spellings: set[str], name: str) -> None:
        self._spellings, self._names = spellings, {name}
        paths = [(name, value) for name, value in module.bindings if not _builds_an_object(value)]
        for _ in range(3):
            self._names |= {name for name, value in paths if self.are_in(value)}

    def are_in(self, tree: ast.AST) -> bool:
        return any(map(self._is_one, ast.walk(tree)))

    def _is_one(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return any(f"{node.value.removeprefix('./')}/".startswith(f"{each}/") for each in self._spellings)
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in self._names


def _builds_an_object(value: ast.expr) -> bool:
    name = ast.unparse(value.func).rpartition(".")[2] if isinstance(value, ast.Call) else ""
    return name[:1].isupper() and "Path" not in name


def _writes(call: Call) -> bool:
    if call.name != "open":
        return bool(WRITES.fullmatch(call.name))
    given = [*call.node.args, *(each.value for each in call.node.keywords)]
    return any(isinstance(each, ast.Constant) and re.fullmatch("[wax][bt+]*", str(each.value)) for each in given)


def _listing(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob("*") if path.is_file())
