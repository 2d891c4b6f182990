"""Find the executors in a repository, and write a config and a CI workflow.

It reads the source and runs none of it. It never replaces a file.
"""

import argparse
import shlex
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="the project (default: this folder)"
    )
    parser.add_argument("--hardened", action="store_true", help="copy the hardened deployment there, for you to own")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.host.starter import scaffold
    from sandgrade.host.starter.origin import installed_origin

    folder: Path = arguments.folder
    config = folder / scaffold.CONFIG
    to_do: list[str] = []
    if arguments.hardened:
        files = {folder / name: content for name, content in scaffold.hardened_files().items()}
        remedy = "Give it a folder of its own: sandgrade init --hardened sandbox"
    else:
        text, to_do = _survey(folder)
        files, remedy = {config: text.encode()}, "Edit it, or move it away and run `sandgrade init` again."

    origin = installed_origin()
    workflow, workflow_text = scaffold.workflow(folder, origin)
    kept = workflow.exists()
    if not kept:
        files[workflow] = workflow_text.encode()
    scaffold.create(files, remedy)

    to_do.append(f"Grade it: sandgrade run {shlex.quote(str(config)) if folder != Path() else ''}")
    if not (kept or origin.action or origin.requirement):
        to_do.append("For CI, set the repository variable SANDGRADE_SOURCE to sandgrade's git+URL@COMMIT.")
    _say(*(f"Wrote {path}" for path in files), *([f"Kept {workflow} as it was"] if kept else []), "", *to_do)
    return 0


def _survey(folder: Path) -> tuple[str, list[str]]:
    """The config's text, and what the user must still do to it."""
    from sandgrade.host.starter import scaffold
    from sandgrade.host.starter.discovery import discover

    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder.", "Give the folder of your project.")
    findings = discover(folder)
    _say(*(f"Found {each.name} at {each.file}:{each.line}" for each in findings.sightings))
    _say(*(f"Skipped {file}, which this Python cannot parse" for file in findings.unreadable))
    if findings.candidates:
        best = findings.candidates[0]
        _say(f"Chose {best.target} ({best.part.name.lower()} {best.form})")
        to_do = [f"Set `options` in {scaffold.CONFIG}: the target needs {', '.join(best.needs)}."] if best.needs else []
    else:
        problem = "No top-level name gives an executor" if findings.sightings else "No AutoGen executor was found"
        to_do = [f"{problem}, so say what to grade under [deployment] in {scaffold.CONFIG}."]
    return scaffold.config_text(folder, findings), to_do


def _say(*lines: str) -> None:
    for line in lines:
        print(one_line(line))
