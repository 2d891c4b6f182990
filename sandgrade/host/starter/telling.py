"""What `init` and `run` say of what they found."""

import json
import os
import shlex
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.host.starter import programs
from sandgrade.host.starter.discovery import Candidate, Findings, frameworks_in
from sandgrade.host.starter.frameworks import AUTOGEN
from sandgrade.host.starter.modules import Module
from sandgrade.host.starter.serving import HTTP, SSE
from sandgrade.host.starter.setting import Setting
from sandgrade.text import one_line

LISTED = 20
AS_A_COMMAND = "Give the command that starts yours, as in `sandgrade run -- python app.py`."
AS_A_WEB_SERVICE = "A web service in any framework is graded through its requests: describe it under [deployment.web]."
AS_A_FUNCTION = "Write a function that builds your team and returns it, then name it: sandgrade run file.py:function"
UNGRADED: dict[str | None, str] = {
    HTTP: " (if you serve it over HTTP, where connections share a process, give `mcp` its URL in a config)",
    SSE: " (sandgrade does not speak SSE, so what its connections would share there is not graded)",
}


def shown(path: Path) -> str:
    return one_line(os.path.relpath(path))


def name_of(folder: Path) -> str:
    return os.fsencode(folder.resolve().name).decode(errors="replace") or "deployment"


def argument_for(candidate: Candidate, start: Path) -> str:
    """The TARGET that names it, from the current folder."""
    path = os.path.relpath(start / candidate.file)
    return ("./" if path.startswith("-") else "") + path + candidate.target.removeprefix(candidate.file)


def commands(candidates: list[Candidate], start: Path, most: int = LISTED) -> list[str]:
    rows = [(f"sandgrade run {shlex.quote(argument_for(each, start))}", each) for each in candidates[:most]]
    width = max(len(command) for command, _ in rows)
    more = len(candidates) - most
    lines = [f"  {one_line(command):<{width}}  # {each.description}" for command, each in rows]
    return lines + [f"  and {more} more. Name a folder to see those in it."] * (more > 0)


def account_of(setting: Setting, start: Path, root: Path) -> list[str]:
    """`root` is the folder that it will be started in."""
    lines = [f"Chose {one_line(argument_for(setting.candidate, start))}, {setting.candidate.description}"]
    if setting.requirements:
        bounds = f", with {' and '.join(setting.bounds)}, since the code uses what later versions lack"
        lines.append(f"  packages: {shown(setting.requirements)}{bounds * bool(setting.bounds)}")
    elif setting.assumed:
        lines.append(f"  packages: no file lists them, so {one_line(' '.join(setting.assumed))}")
    else:
        lines.append("  packages: no file lists them, so the AutoGen that is installed beside sandgrade")
    if root != Path.cwd():
        lines.append(f"  started in: {shown(root)}")
    if setting.candidate.form == programs.SCRIPT and setting.program and setting.program.arguments:
        lines.append(f"  arguments: {one_line(shlex.join(setting.program.arguments))}")
    if server := setting.candidate.server:
        deployment = setting.deployment(root)
        lines.append(f"  command: {one_line(deployment.subject)}")
        lines.append(f"  reached: {server.url or 'on standard input and output'}{UNGRADED.get(server.ungraded, '')}")
    if request := setting.candidate.request:
        body = json.dumps(request.json or request.form) if request.json or request.form else ""
        lines.append(f"  request: {one_line(f'{request.method} {request.path} {body}')}")
    if env := setting.service(root).env:
        lines.append(f"  variables: {one_line(' '.join(f'{name}={value}' for name, value in env.items()))}")
    if setting.unset:
        names = " ".join(setting.unset[:LISTED]) + " ..." * (len(setting.unset) > LISTED)
        lines.append(f"  read, but not set: {one_line(names)} (give values under [service] env in a config)")
    return lines


def services_in(findings: Findings, start: Path) -> list[str]:
    return [
        f"{shown(start / file)} is a web service whose requests could not be worked out. To grade it as it ships, "
        "describe them under [deployment.web]."
        for file in findings.services[:3]
    ]


def other_framework(modules: list[Module], what: str) -> SetupError | None:
    """If the modules use a framework whose programs the search does not know."""
    foreign = next((each for each in frameworks_in(modules) if each.advice is not None), None)
    if foreign is None:
        return None
    return SetupError(
        f"{what} uses {foreign.name}, whose programs sandgrade cannot find by itself.",
        " ".join(filter(None, [AS_A_COMMAND, AS_A_WEB_SERVICE, foreign.advice])),
    )


def nothing_found(findings: Findings, start: Path, what: str) -> SetupError:
    """Why there is no candidate, and what to do."""
    modules = list(findings.repository.modules.values()) if findings.repository else []
    is_web = any(module.program and module.program.form == programs.WEB for module in modules)
    if findings.sightings and (AUTOGEN in frameworks_in(modules) or not other_framework(modules, what)):
        first = findings.sightings[0]
        return SetupError(
            f"{shown(start / first.file)}:{first.line} builds {first.name}, but no program or top-level name gives it.",
            AS_A_WEB_SERVICE if is_web else AS_A_FUNCTION,
        )
    skipped = "".join(f" {shown(start / file)} could not be parsed." for file in findings.unreadable[:3])
    return other_framework(modules, what) or SetupError(
        f"Nothing that runs a model's code was found in {one_line(what)}: no executor, and no such tool.{skipped}",
        AS_A_WEB_SERVICE
        if is_web
        else "If a program does run a model's code, name it: `sandgrade run -- python app.py`. To see a report, try a "
        "bundled deployment: `sandgrade run careful`.",
    )
