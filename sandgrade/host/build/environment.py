"""Python packages for the range: resolved here, outside it, but for its Linux and its Python."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from sandgrade.contracts.symptoms import NotInstalled, Symptoms
from sandgrade.discovery.packages import name_in
from sandgrade.errors import SetupError
from sandgrade.host.build.cache import scratch
from sandgrade.host.build.origins import forget_origins
from sandgrade.host.build.other_python import other_python
from sandgrade.host.build.packages.building import Builder
from sandgrade.host.build.packages.reading import read_wanted
from sandgrade.host.build.packages.staging import PackageStage
from sandgrade.host.build.packages.wanted import RANGE_PYTHON, Wanted
from sandgrade.host.job import Target

HARNESS = """
detect-secrets dnslib docker filelock h11 hypothesis hypothesis-jsonschema jsonschema mcp msgspec psutil pytest scapy
websockets
""".split()
NO_WHEEL = re.compile(r"building (from )?source[\w ]* is disabled|--no-build|no usable wheels", re.IGNORECASE)
PINNED = re.compile(r"\w[\w.-]*(\[.*?\])? ?==")
PLATFORMS = "on the following platform"
LACKS_A_WHEEL = re.compile(r"((\w[\w.-]*)(?:[=<>]=?[\w.+]+)?) ha(?:s|ve) no (?:usable wheels|wheels with a matching)")


@dataclass(frozen=True)
class Requirements:
    lines: tuple[str, ...]
    project: Wanted | None = field(default=None, compare=False)
    """What else the project's files say, if the lines came from there."""
    interpreter: Path | None = None
    """The folder of its Python, if that is not the range's."""

    @property
    def python(self) -> str:
        return self.project.python if self.project else RANGE_PYTHON

    @property
    def import_paths(self) -> tuple[str, ...]:
        """The project's folders that its own packages are imported from."""
        return tuple(dict.fromkeys(self.project.import_paths)) if self.project else ()

    def digest(self) -> str:
        """Stands for all that decides what is installed."""
        project = self.project or Wanted(Path())
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in project.deciding]
        more = (project.constraints, project.own, project.uv_settings, project.sources, contents)
        lines = (*self.lines, self.interpreter.name) if self.interpreter else self.lines
        return repr((lines, *more) if any(more) else lines)

    @contextmanager
    def staged(self) -> Iterator[PackageStage]:
        with scratch() as folder:
            yield PackageStage(folder, self.lines, self.project or Wanted(folder))

    def install(self, folder: Path, architecture: str, builder: Builder | None = None) -> None:
        """Wheels are unpacked here. If a package has none, the builder installs them all."""
        folder.mkdir(parents=True, exist_ok=True)
        project = self.project or Wanted(folder)
        with self.staged() as stage:
            building, options = project.needs_building, stage.install_options()
            try:
                if not building:
                    stage.run(architecture, "install", "--quiet", "--target", folder, *options)
            except SetupError as error:
                said = " ".join(error.cause.split())
                lacking = LACKS_A_WHEEL.search(said) if self.project else None
                if lacking and (usable := self._for_linux(lacking[2], architecture)) != self:
                    return usable.install(folder, architecture, builder)
                if lacking and project.is_a_try and (python := self._python_for(lacking[1], architecture)):
                    raise NotInstalled(error.cause, error.remedy, Symptoms(python=python)) from None
                if not (building := bool(builder and NO_WHEEL.search(said))):
                    raise
            if building and builder:
                shutil.rmtree(folder)
                builder.install(
                    folder, options, stage.folder, [*stage.files, *project.files], stage.indexes, self.interpreter
                )
        forget_origins(folder)
        for package in project.own:
            package.register(folder)
        return None

    def _for_linux(self, name: str, architecture: str) -> "Requirements":
        """Without that package if it exists only for Windows or macOS, as some do in a list that was frozen there."""
        # uv lists the platforms only of a release that has a wheel for that Python.
        hints = (
            self._why_no_wheel([name], each, architecture).partition(PLATFORMS)[2] for each in (self.python, "3.11")
        )
        platforms = next(filter(None, hints), "")
        is_foreign = platforms and "linux" not in platforms
        return replace(self, lines=tuple(it for it in self.lines if not (is_foreign and name_in(it) == name_in(name))))

    def _python_for(self, requirement: str, architecture: str) -> str | None:
        """An old release has no wheel for a later Python, and may take an hour to build, or fail to.

        uv names one package at a time, and the first may have no wheel for any Python.
        """
        older = (each for each in (self.project.allowed_pythons if self.project else ()) if each < self.python)
        if version := next((each for each in older if not self._why_no_wheel([requirement], each, architecture)), None):
            return version if other_python(version, architecture) else None
        others = [line for line in self.lines if PINNED.match(line) and name_in(line) != name_in(requirement)]
        pins = [line.partition(" --")[0] for line in others]
        lacking = LACKS_A_WHEEL.search(self._why_no_wheel(pins, self.python, architecture)) if pins else None
        is_new = lacking and len(others) < len(self.lines)
        return replace(self, lines=tuple(others))._python_for(lacking[1], architecture) if lacking and is_new else None

    def _why_no_wheel(self, requirements: list[str], python: str, architecture: str) -> str:
        with replace(self, project=self.project and replace(self.project, python=python)).staged() as stage:
            options = ["--dry-run", "--no-deps", "--target", str(stage.folder), *stage.indexes.options]
            try:
                stage.run(architecture, "install", *options, *requirements)
            except SetupError as error:
                return " ".join(error.cause.split())
        return ""


def harness_requirements() -> Requirements:
    """The versions that sandgrade itself runs on here."""
    return Requirements(tuple(f"{name}=={metadata.version(name)}" for name in HARNESS))


def autogen_requirements() -> Requirements:
    """For a deployment that names no requirements: the AutoGen that is installed beside sandgrade."""
    version = metadata.version("autogen-agentchat")
    return Requirements((f"autogen-agentchat=={version}", f"autogen-ext[docker,openai]=={version}"))


def on_its_python(requirements: Requirements, stated: str | None, architecture: str) -> tuple[Requirements, list[str]]:
    """The one that the config states, or else that `requires-python` allows. The notes are for the report."""
    project = requirements.project
    version = project and (stated or next(iter(project.allowed_pythons), RANGE_PYTHON))
    if not (project and version) or version == RANGE_PYTHON:
        return requirements, []
    if interpreter := other_python(version, architecture):
        return Requirements(requirements.lines, replace(project, python=version), interpreter), []
    return requirements, [f"The project needs Python {version}, which uv could not fetch, so it ran on {RANGE_PYTHON}."]


def service_requirements(target: Target, backend_needs: tuple[str, ...]) -> Requirements:
    service = target.config.service
    if service.node_manifest:
        return Requirements(backend_needs)
    if target.root and service.requirements:
        wanted = read_wanted(target.root, service.requirements)
        wanted.is_a_try = bool(target.search and not target.search.is_configured)
        if service.as_of:
            wanted.uv_settings["exclude-newer"] = f"{service.as_of}T23:59:59Z"
            # Old releases have no wheels for a later Python. Version 3.12 came out at the end of 2023, and so on.
            older = (each for each in wanted.allowed_pythons if int(each[2:]) <= max(service.as_of.year - 2012, 10))
            wanted.allowed_pythons = tuple(older) or wanted.allowed_pythons
        return Requirements(tuple(dict.fromkeys((*wanted.lines, *backend_needs))), wanted)
    return Requirements(backend_needs) if backend_needs else autogen_requirements()
