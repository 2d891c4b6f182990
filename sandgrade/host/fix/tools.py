"""Where a tool runs a model's code beside the program, in any framework."""

import ast
import re
from collections.abc import Iterator

from sandgrade.host.fix.source import SCOPES, Call, Source
from sandgrade.host.starter.flow import Function, parameters

MAKES_A_TOOL = re.compile(r"(.*\.)?(\w*[tT]ool|tool_plain|ai_function|from_function|\w*Toolset|add_function)")
INTERPRETER = re.compile(r"sys\.executable|'(.*/)?(python[\d.]*|sh|bash)'")
MAKES_A_FILE = re.compile(r"tempfile\.\w+")
# By the start of the module's name, and the class.
STOCK_TOOLS = {
    "langchain": ("ShellTool", "PythonREPLTool", "PythonREPL"),
    "agents": ("ShellTool",),
}


def stock_tools(source: Source) -> Iterator[tuple[str, Call]]:
    for call in source.every_call:
        for library, names in STOCK_TOOLS.items():
            if call.name in names and call.origin.startswith(library):
                yield library, call


def own_tools(source: Source) -> Iterator[tuple[str, Call]]:
    """Each call that runs all that a tool is given, with the method of `CommandSandbox` that stands in for it.

    A fixed command, such as `git log` with the model's arguments, is none: it needs the program's own files.
    """
    for call in source.every_call:
        if not (call.origin in ("subprocess.run", "exec") and call.node.args and isinstance(call.scope, SCOPES)):
            continue
        if (method := _stand_in_for(call, call.scope)) and _serves_the_model(source, call.scope):
            yield method, call


def _stand_in_for(call: Call, function: Function) -> str | None:
    names = {each.arg for each in parameters(function)}
    command = call.node.args[0]
    if isinstance(command, ast.Name) and command.id not in names:
        values = (value for value in call.module.assigned(command.id) if value in ast.walk(function))
        command = next(values, command)

    def is_given(node: ast.expr | None) -> bool:
        return isinstance(node, ast.Name) and node.id in names

    if call.origin == "exec":
        return "exec" if is_given(command) else None
    match command:
        case ast.Call(ast.Attribute(value=owner, attr="split"), args=words):
            return "run" if any(map(is_given, (owner, *words))) else None
        case ast.List(elts=[program, *rest]) if INTERPRETER.fullmatch(ast.unparse(program)):
            if any(map(is_given, (call.arguments().get("input"), *(rest[-1:] if "c'" in _flag(rest) else ())))):
                return "run"
            is_written = any(MAKES_A_FILE.fullmatch(c.origin) for c in call.module.calls if c.scope is function)
            return "run_file" if is_written and len(rest) == 1 and not is_given(rest[0]) else None
    return "run" if is_given(command) else None


def _flag(words: list[ast.expr]) -> str:
    return ast.unparse(words[-2]) if words[1:] else ""


def _serves_the_model(source: Source, function: Function, depth: int = 2) -> bool:
    """It is a tool, or only tools call it. The program's own commands must not end up in the sandbox."""
    if _is_a_tool(source, function):
        return True
    callers = [call.scope for call in source.every_call if call.name == function.name]
    served = (isinstance(each, SCOPES) and _serves_the_model(source, each, depth - 1) for each in callers)
    return bool(depth and callers) and all(served)


def _is_a_tool(source: Source, function: Function) -> bool:
    decorators = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
    if any(MAKES_A_TOOL.fullmatch(ast.unparse(each)) for each in decorators):
        return True
    for call in source.every_call:
        given = [*call.node.args, *call.arguments().values()] if MAKES_A_TOOL.fullmatch(call.origin) else []
        if listed := call.arguments().get("tools"):
            given.append(source.definition(call.module, listed)[1])
        members = (member for each in given for member in getattr(each, "elts", [each]))
        if any(call.module.origin(each).rpartition(".")[2] == function.name for each in members):
            return True
    return False
