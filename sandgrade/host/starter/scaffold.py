"""The files that `sandgrade init` writes. None of them ever replaces one of the user's."""

import json
import os
from collections.abc import Mapping
from datetime import date, timedelta
from importlib import resources
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sandgrade.config import Limits
from sandgrade.errors import SetupError
from sandgrade.host.starter.discovery import Findings
from sandgrade.host.starter.origin import Origin
from sandgrade.text import one_line

CONFIG = "sandgrade.toml"
WORKFLOW = Path(".github/workflows/sandgrade.yml")
OTHERS_LISTED = 8


def config_text(root: Path, findings: Findings) -> str:
    return _render(
        "sandgrade.toml.jinja",
        name=root.resolve().name or "deployment",
        best=next(iter(findings.candidates), None),
        others=findings.candidates[1 : 1 + OTHERS_LISTED],
        sightings=findings.sightings[:OTHERS_LISTED],
        requirements=_requirements(root),
        limits=Limits(),
        expiry=date.today() + timedelta(days=90),
    )


def workflow(root: Path, origin: Origin) -> tuple[Path, str]:
    """Its place, at the top of the repository that `root` is in, and its text."""
    folder = root.resolve()
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    config = (folder / CONFIG).relative_to(top).as_posix()
    return Path(os.path.relpath(top / WORKFLOW)), _render("workflow.yml.jinja", config=config, origin=origin)


def hardened_files() -> dict[Path, bytes]:
    source = Path(str(resources.files("sandgrade.fixtures"))) / "deployments" / "hardened"
    paths = (path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(source): path.read_bytes() for path in paths}


def create(files: Mapping[Path, bytes], remedy: str) -> None:
    """All of them, or none if one is already there."""
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise SetupError(f"Nothing was written, because this is already there: {', '.join(taken)}.", remedy)
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise SetupError(f"{error.filename} cannot be written: {error.strerror}.", "Check the folder.") from error


def _requirements(root: Path) -> str | None:
    if (root / "requirements.txt").is_file():
        return "requirements.txt"
    pyproject = root / "pyproject.toml"
    return pyproject.name if pyproject.is_file() and b"[project]" in pyproject.read_bytes() else None


def _render(template: str, **context: object) -> str:
    # A workflow has {{ }} of its own.
    environment = Environment(
        loader=PackageLoader("sandgrade.host.starter"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(quoted=lambda text: json.dumps(text, ensure_ascii=False), one_line=one_line)
    return environment.get_template(template).render(context)
