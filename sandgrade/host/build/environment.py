"""Python packages for the range: resolved here, outside it, but for its Linux and its Python."""

import hashlib
import re
import shutil
import sys
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin

from sandgrade.errors import SetupError
from sandgrade.host.build.cache import scratch
from sandgrade.host.build.packages.building import Builder
from sandgrade.host.build.packages.indexes import indexes_for, run_uv
from sandgrade.host.build.packages.reading import read_wanted
from sandgrade.host.build.packages.wanted import Wanted
from sandgrade.host.job import Target

RANGE_PYTHON = "3.13"
HARNESS = ("dnslib", "docker", "filelock", "h11", "hypothesis", "msgspec", "psutil", "pytest", "pytest-xdist", "scapy")
NO_WHEEL = re.compile(r"building (from )?source[\w ]* is disabled|--no-build|no usable wheels", re.IGNORECASE)


@dataclass(frozen=True)
class Requirements:
    lines: tuple[str, ...]
    project: Wanted | None = field(default=None, compare=False)
    """What else the project's files say, if the lines came from there."""

    @property
    def import_paths(self) -> tuple[str, ...]:
        """The project's folders that its own packages are imported from."""
        return tuple(dict.fromkeys(self.project.import_paths)) if self.project else ()

    def digest(self) -> str:
        """Stands for all that decides what is installed."""
        project = self.project
        if not (project and (project.constraints or project.own or project.deciding or project.uv_settings)):
            return repr(self.lines)
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in project.deciding]
        return repr((self.lines, project.constraints, project.own, project.uv_settings, contents))

    def install(self, folder: Path, architecture: str, builder: Builder | None = None) -> None:
        """Wheels are unpacked here. Nothing is ever built here, where it would be built for this machine."""
        folder.mkdir(parents=True, exist_ok=True)
        with scratch() as stage:
            project = self.project or Wanted(stage)
            lists = {"-r": stage / "requirements.txt", "-c": stage / "constraints.txt"}
            for path, lines in zip(lists.values(), (self.lines, project.constraints), strict=True):
                path.write_text("\n".join(lines), encoding="utf-8")
            indexes = indexes_for(project.root, self.lines)
            options = [*indexes.options, *(word for flag, path in lists.items() for word in (flag, str(path)))]
            platform = ["--python-version", RANGE_PYTHON, "--python-platform", f"{architecture}-manylinux_2_40"]
            uv = [find_uv_bin(), "pip", "install", "--quiet", "--native-tls", "--python", sys.executable]
            building = project.needs_building
            try:
                if not building:
                    run_uv(
                        [*uv, "--no-build", "--target", folder, *platform, *options],
                        f"The Python packages could not be installed for the range (Linux, Python {RANGE_PYTHON})",
                        "Check the requirements, and that this machine reaches its package index. For another "
                        "Python, name the image that the service ships in, as `[service] image`.",
                        cwd=project.root,
                        variables=indexes.variables,
                    )
            except SetupError as error:
                if not (building := bool(builder and NO_WHEEL.search(" ".join(error.cause.split())))):
                    raise
            if building and builder:
                shutil.rmtree(folder)
                builder.install(folder, options, project.root, [*lists.values(), *project.files], indexes)
        for package in project.own:
            package.register(folder)


def harness_requirements() -> Requirements:
    """The versions that sandgrade itself runs on here."""
    return Requirements(tuple(f"{name}=={metadata.version(name)}" for name in HARNESS))


def autogen_requirements() -> Requirements:
    """For a deployment that names no requirements: the AutoGen that is installed beside sandgrade."""
    version = metadata.version("autogen-agentchat")
    return Requirements((f"autogen-agentchat=={version}", f"autogen-ext[docker,openai]=={version}"))


def service_requirements(target: Target, backend_needs: tuple[str, ...]) -> Requirements:
    if target.root and (name := target.config.service.requirements):
        wanted = read_wanted(target.root, name)
        return Requirements((*wanted.lines, *backend_needs), wanted)
    return Requirements(backend_needs) if backend_needs else autogen_requirements()
