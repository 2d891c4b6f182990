"""Find the application in a repository, and write a config and a CI workflow.

It reads the source and runs none of it. It never replaces a file.
"""

import argparse
import os
import shlex
from pathlib import Path

from sandgrade.cli.common import say
from sandgrade.errors import SetupError
from sandgrade.text import inert

LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="the project, or one program in it (default: this folder)",
    )
    parser.add_argument("--hardened", action="store_true", help="copy the hardened deployment there, for you to own")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.starter import scaffold
    from sandgrade.host.starter.origin import installed_origin

    folder: Path = arguments.folder
    if arguments.hardened:
        files = {folder / name: content for name, content in scaffold.hardened_files().items()}
        needs = shlex.quote(str(folder / scaffold.HARDENED_REQUIREMENTS))
        to_do = [f"The copy needs AutoGen {scaffold.HARDENED_AUTOGEN} or later: pip install -r {needs}"]
        remedy = "Give it a folder of its own: sandgrade init --hardened sandbox"
    else:
        folder, files, to_do = _survey(folder)
        remedy = "Edit it, or move it away and run `sandgrade init` again."

    origin = installed_origin()
    workflow, workflow_text = scaffold.workflow(folder, origin)
    kept = os.path.lexists(workflow)
    if not kept:
        files[workflow] = workflow_text.encode()
    scaffold.create(files, remedy)

    to_do.append(f"Grade it: sandgrade run {shlex.quote(str(folder / scaffold.CONFIG)) if folder != Path() else ''}")
    to_do.append(
        "To have CI fail only on new findings, then run `sandgrade accept` and commit the file that it writes."
    )
    if not (kept or origin.action or origin.requirement):
        to_do.append("For CI, set the repository variable SANDGRADE_SOURCE to sandgrade's git+URL@COMMIT.")
    _say(*(f"Wrote {path}" for path in files), *([f"Kept {workflow} as it was"] if kept else []), "", *to_do)
    return 0


def _survey(typed: Path) -> tuple[Path, dict[Path, bytes], list[str]]:
    """The config's folder, the files to write, and what the user must still do."""
    from sandgrade.host.starter import scaffold, telling
    from sandgrade.host.starter.choosing import choose
    from sandgrade.host.starter.discovery import discover
    from sandgrade.host.starter.setting import setting_of

    path = Path(os.path.realpath(typed))
    only = path if path.suffix.lower() in (".py", ".ipynb") and path.is_file() else None
    if not (only or path.is_dir()):
        raise SetupError(f"{typed} is not a folder.", "Give the folder of your project, or one of its programs.")
    start = path if not only else Path.cwd() if only.is_relative_to(Path.cwd()) else only.parent
    findings = discover(start, say, only)
    _say(*_some([f"Found {each.name} at {each.file}:{each.line}" for each in findings.sightings]))
    _say(
        *_some([f"Skipped {file}, which cannot be read as Python or named in a config" for file in findings.unreadable])
    )
    choice, best, folder = choose(findings, start), None, start
    if choice.applications:
        assert findings.repository
        best = setting_of(choice.applications[0], start, findings.repository)
        # A program is started in its config's folder, and only that folder is copied into the range.
        folder = best.root if best.is_rooted or not best.root.is_relative_to(start) else start
        _say(*telling.account_of(best, start, folder), *telling.services_in(findings, start))
        needs = ", ".join(best.candidate.needs)
        key = (
            "the server's command"
            if best.candidate.server
            else "`script`"
            if best.candidate.is_program
            else "`options`"
        )
        to_do = [f"Set {key} in {scaffold.CONFIG}: the target needs {needs}."] * bool(needs)
        if len(choice.applications) > 1:
            _say(
                f"There are {len(choice.applications)} applications here:",
                *telling.commands(choice.applications, start),
            )
            to_do.append("The config names the first. `sandgrade init PROGRAM` writes one for another.")
    else:
        problem = telling.nothing_found(findings, start, "this folder" if typed == Path() else str(typed))
        to_do = [problem.cause, f"Say what to grade under [deployment] in {scaffold.CONFIG}. {problem.remedy}"]
    place = typed if folder == path else Path(os.path.relpath(folder))
    files = {place / scaffold.CONFIG: scaffold.config_text(start, findings, best, folder).encode()}
    if best and (lines := best.own_list(folder)):
        files[place / scaffold.ASSUMED] = "".join(f"{line}\n" for line in lines).encode()
    return place, files, to_do


def _some(lines: list[str]) -> list[str]:
    return lines[:LISTED] + [f"and {len(lines) - LISTED:,} more"] * (len(lines) > LISTED)


def _say(*lines: str) -> None:
    for line in lines:
        print(inert(line.replace("\n", "\\n")))
