"""Recognises the files that hold a team's own checks. They are only parsed here: they run in the range alone."""

import ast
from pathlib import Path


def declared_ids(path: Path) -> list[str]:
    """The ids that the file spells out."""
    arguments = (
        argument
        for call in check_calls(path)
        for argument in (*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "id"))
    )
    return [each.value for each in arguments if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def check_calls(path: Path) -> list[ast.Call]:
    """The calls of `sandgrade.catalogue.check`, under whatever name it was imported."""
    try:
        source = path.read_bytes()
        nodes = list(ast.walk(ast.parse(source))) if b"sandgrade" in source else []
    except (OSError, SyntaxError, ValueError):
        return []
    spellings = {"sandgrade.catalogue.check"}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = "check" if alias.name == "*" else alias.name
                if f"{package}{name}" == "sandgrade.catalogue.check":
                    spellings.add(alias.asname or name)
                elif f"{package}{name}" == "sandgrade.catalogue":
                    spellings.add(f"{alias.asname or name}.check")
    return [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in spellings]
