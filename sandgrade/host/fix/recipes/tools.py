"""Sends the code of a shell or Python tool to a sandbox. The tool keeps its name and its arguments."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from sandgrade.host.fix.changes import Change, Obstacle, Recipe, Rewrite, Situation
from sandgrade.host.fix.recipes.packages import COSTS, MENDED, NEEDS_AN_ENGINE, NO_VARIABLES, default_image, package
from sandgrade.host.fix.source import Call
from sandgrade.host.fix.tools import own_tools, stock_tools

MODULE, CLASS = "hardened_sandbox", "CommandSandbox"
NO_FILES = "Code sees none of your program's files or variables. To keep what it makes, give the sandbox a `work_dir`."
FRESH = "Each call gets a new container, so that users share nothing. No file lasts from one call to the next."
NO_EXECUTOR = "Your own `executor` is no longer called. If it asked a person, set `needs_approval`."
LOST = ("cwd", "env", "executable", "preexec_fn", "start_new_session", "user", "group")


def sandbox_tools(situation: Situation) -> Iterator[Change | Obstacle]:
    source, config = situation.source, situation.config
    # One run of a script is one session. Anything else may serve several users.
    fresh = not config.deployment.script
    for kind, call in (*own_tools(source), *stock_tools(source)):
        name = call.module.free_name("SANDBOX")
        if call.unpacks:
            yield Obstacle(call.location, f"`{call.name}` stays, since `*` or `**` hides its arguments.")
        elif edit := _rewrite(kind, call, name):
            image, costs = default_image(situation, call.module)
            sandbox = f"{CLASS}({image}, timeout={min(60, config.limits.timeout_seconds)}{', fresh=True' * fresh})"
            edit = replace(edit, imports=((package(MODULE, "commands.py"), CLASS),), constants={name: sandbox})
            costs += [FRESH] * fresh + [NO_VARIABLES] * (kind == "exec" or "REPL" in call.name)
            costs += [NO_EXECUTOR] * (kind == "agents")
            text = f"Run the code of `{ast.unparse(call.node.func)}` in a container."
            yield Change(call.location, text, (edit,), (*COSTS, NEEDS_AN_ENGINE, NO_FILES, *costs))


def _rewrite(kind: str, call: Call, sandbox: str) -> Rewrite | None:
    """None for a tool that has the sandbox already, or whose code its maker runs."""
    given = call.arguments()
    if any(".shell" in ast.unparse(value) for value in given.values()):
        return None
    match kind, call.name:
        case "run" | "run_file", _:
            return Rewrite(call, drop=LOST, callee=f"{sandbox}.{kind}")
        case "exec", _:
            scopes = ("globals", "locals")
            return Rewrite(call, drop=scopes, positional=("code", *scopes), callee=f"{sandbox}.exec")
        case "langchain", "ShellTool":
            return Rewrite(call, {"process": f"{sandbox}.shell"})
        case "langchain", "PythonREPLTool":
            # Its constructor takes no other class than LangChain's own.
            unchecked = f"{ast.unparse(call.node.func)}.model_construct"
            return Rewrite(call, {"python_repl": f"{sandbox}.python"}, callee=unchecked)
        case "langchain", "PythonREPL":
            return Rewrite(call, whole=f"{sandbox}.python")
        case "agents", "ShellTool" if "executor" in call.arguments("executor"):
            executor = f"lambda request: {sandbox}.shell.run(request.data.action.commands)"
            return Rewrite(call, {"executor": executor}, positional=("executor",))
    return None


SANDBOXED_TOOLS = Recipe("the sandbox for tools", MENDED, sandbox_tools, is_sandbox=True, replaces_executor=True)
