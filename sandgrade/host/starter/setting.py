"""What an application needs round it: its folder, its packages, its module path and its model's settings."""

import os
import re
from pathlib import Path

from msgspec import Struct

from sandgrade.config import DeploymentConfig, ServiceConfig, WebConfig
from sandgrade.host.starter import programs
from sandgrade.host.starter.discovery import Candidate, frameworks_in
from sandgrade.host.starter.implied import provider_packages
from sandgrade.host.starter.modules import Module
from sandgrade.host.starter.repository import Repository
from sandgrade.host.starter.requirements import (
    assumed_requirements,
    inline_requirements,
    installs_its_framework,
    nearest_list,
    needs_only_autogen,
    unmet_bounds,
)
from sandgrade.host.starter.servers import Server
from sandgrade.secrecy import SURE_WORDS

PROVIDERS = r"\w*(LLM|OPENAI)|AI|AOAI|DASHSCOPE|DEEPSEEK|GEMINI|GROQ|MISTRAL|MODEL|OLLAMA|OPEN_?ROUTER|QWEN"
# Only the model's settings are made up, since the model is scripted. Any other could change what is graded.
MODEL_SETTINGS = {
    re.compile(r"(\w+_)?(MODEL|DEPLOYMENT)(_NAME|_ID)?"): "gpt-4o",
    re.compile(r"(\w+_)?API_VERSION"): "2024-10-21",
    re.compile(rf"(\w+_)?({PROVIDERS})(_\w+)?_(URL|ENDPOINT|BASE)"): "{model_url}",
    re.compile(r"(AZURE_|API_)?BASE_URL|(AZURE_)?API_BASE|AZURE_ENDPOINT"): "{model_url}",
}
SET_BY_THE_SERVICE = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT")
SET_IN_THE_RANGE = re.compile("|".join([*SET_BY_THE_SERVICE, rf"\w+_({SURE_WORDS})|HOME|LANG|PATH|PORT|USER"]))
NO_PROGRAM = programs.Program(programs.SCRIPT, False)


class Setting(Struct, frozen=True, kw_only=True):
    candidate: Candidate
    file: Path
    root: Path
    """The smallest folder that it can be started in, and that holds all of it."""
    is_rooted: bool = False
    """It opens files by paths relative to `root`, so it cannot be started further up."""
    requirements: Path | None = None
    assumed: tuple[str, ...] = ()
    """The requirements, where no file lists them."""
    bounds: tuple[str, ...] = ()
    """What must be added to `requirements`, which would bring versions that the code cannot run on."""
    needs_only_autogen: bool = True
    paths: tuple[Path, ...] = ()
    module: str | None = None
    """The name to start it by, if it is part of a package."""
    program: programs.Program | None = None
    env: dict[str, str] = {}
    unset: tuple[str, ...] = ()
    """The variables that it reads with no default, and that nothing gives a value."""

    def deployment(self, folder: Path) -> DeploymentConfig:
        """For a config in that folder."""
        file, candidate = _relative(self.file, folder), self.candidate
        if not candidate.is_program:
            target = file + candidate.target.removeprefix(candidate.file)
            return DeploymentConfig(target=target, options=candidate.options)
        if (request := candidate.request) and self.program:
            server = f"{self.module}:{self.program.server}"
            serve = ("flask", "--app", server, "run") if self.program.is_flask else ("uvicorn", server)
            return DeploymentConfig(web=WebConfig(start=("python", "-m", *serve, "--port", "{port}"), message=request))
        if candidate.server:
            return self._served(candidate.server, file)
        if candidate.form != programs.SCRIPT:
            return DeploymentConfig(app=file)
        start = self._start(file)
        is_plain = start[0].endswith(".py")
        return DeploymentConfig(script=(*["python"] * (not is_plain), *start, *(self.program or NO_PROGRAM).arguments))

    def _served(self, server: Server, file: str) -> DeploymentConfig:
        if not server.name:
            start = (*self._start(file), *server.arguments)
        elif server.app:
            start = ("-m", "uvicorn", "--factory", f"{self.module}:{server.name}.{server.app}", "--port", "{port}")
        else:
            start = self._calling(server.name, ".run()", file)
        command = ("python", *start)
        return DeploymentConfig(mcp=server.url, start=command) if server.url else DeploymentConfig(mcp=command)

    def _start(self, file: str) -> tuple[str, ...]:
        """Python's arguments."""
        if self.program and self.program.entry:
            return self._calling(self.program.entry, "()", file)
        # A name that starts with a dash would be taken for an option.
        return ("-m", self.module) if self.module else (re.sub("^-", "./-", file),)

    def _calling(self, name: str, call: str, file: str) -> tuple[str, str]:
        if self.module and all(map(str.isidentifier, self.module.split("."))):
            return "-c", f"from {self.module.removesuffix('.__init__')} import {name}; {name}{call}"
        return "-c", f"import runpy; runpy.run_path({file!r})[{name!r}]{call}"

    def own_list(self, folder: Path, is_elsewhere: bool = False) -> list[str]:
        """The lines of a requirements file for a config in that folder, if the project has none that will do."""
        if not (self.requirements and self.bounds):
            return list(self.assumed)
        if self.requirements.suffix.lower() == ".toml":
            return [f"-e ./{_relative(self.requirements.parent, folder)}".removesuffix("/."), *self.bounds]
        return [f"-r {self.requirements if is_elsewhere else _relative(self.requirements, folder)}", *self.bounds]

    def service(self, folder: Path) -> ServiceConfig:
        paths = ":".join(_relative(path, folder) for path in self.paths if path != folder)
        return ServiceConfig(
            requirements=_relative(self.requirements, folder) if self.requirements else None,
            env=({"PYTHONPATH": paths} if paths else {}) | self.env,
        )


def setting_of(candidate: Candidate, start: Path, repository: Repository) -> Setting:
    """`start` is the folder that the candidate's name is relative to."""
    file = start / candidate.file
    modules = [] if candidate.form == "component" else repository.read([file])
    if not modules:
        return Setting(candidate=candidate, file=file, root=start)
    inline = inline_requirements(file)
    listed = None if inline or installs_its_framework(modules) else nearest_list(modules, repository.finder)
    bases = _bases(modules, repository)
    package = _package_base(modules[0], bases, repository.top) if candidate.is_program else None
    is_imported = candidate.request or (candidate.server and candidate.server.name)
    if (is_imported or (candidate.is_program and (modules[0].program or NO_PROGRAM).entry)) and not package:
        # It is imported by name, from the nearest folder that it imports anything from.
        above = (
            folder for folder in file.parents if folder in bases and "." not in file.parent.relative_to(folder).name
        )
        package = next(above, None) or next(each for each in file.parents if not (each / "__init__.py").exists())
    if package:
        bases.append(package)
    elif candidate.form in (programs.SCRIPT, programs.MCP):
        # Python sees to that one.
        bases = [base for base in bases if base != file.parent]
    least = Path(os.path.commonpath([*bases, *(module.file.parent for module in modules)]))
    home = listed.parent if listed and listed.parent.is_relative_to(start) else start
    root = Path(os.path.commonpath([least, home]))
    names = {name for module in modules for name in module.file_names}
    within = [folder for folder in reversed(repository.finder.folders(least)) if folder.is_relative_to(root)]
    opened = {folder: sum(os.path.isfile(folder / name) for name in names) for folder in within}  # noqa: PTH113
    root = max(opened, key=opened.__getitem__, default=root)
    variables = sorted({name for module in modules for name in module.variables})
    env = _model_settings(variables, candidate, modules)
    more = provider_packages(modules, env.values())
    declared = repository.declared.packages_beside(file)
    return Setting(
        candidate=candidate,
        file=file,
        root=root,
        is_rooted=bool(opened.get(root)),
        requirements=listed,
        assumed=() if listed else tuple(inline or assumed_requirements(modules, more, declared)),
        bounds=tuple(unmet_bounds(listed, modules, repository.finder)) if listed else (),
        needs_only_autogen=needs_only_autogen(modules),
        paths=tuple(dict.fromkeys(bases)),
        module=_module_name(file, package) if package else None,
        program=modules[0].program,
        env=env,
        unset=tuple(name for name in variables if name not in env and not SET_IN_THE_RANGE.fullmatch(name)),
    )


def _bases(modules: list[Module], repository: Repository) -> list[Path]:
    """The folders that its own modules are imported from."""
    finder, folder = repository.finder, modules[0].file.parent
    found = (
        finder.find(module.file, each.module, each.dotted, finder.bases(folder))
        for module in modules
        for each in module.imports
    )
    return list(dict.fromkeys(place.base for place in found if place and place.base))


def _package_base(module: Module, bases: list[Path], top: Path) -> Path | None:
    """Where `python -m` is to find the program, if it must be started so."""
    folder = module.file.parent
    depth = max((len(each.module) - len(each.module.lstrip(".")) for each in module.imports if each.certain), default=0)
    is_packaged = (folder / "__init__.py").exists() and folder not in bases and bases
    if module.file.suffix != ".py" or not (depth or is_packaged):
        return None
    for level, base in enumerate(module.file.parents):
        if level >= max(depth, 1) and (base in bases or base == top or not (base / "__init__.py").exists()):
            return base if base.is_relative_to(top) and "." not in str(folder.relative_to(base)) else None
    return None


def _module_name(file: Path, base: Path) -> str:
    return ".".join(file.relative_to(base).with_suffix("").parts).removesuffix(".__main__")


def _model_settings(names: list[str], candidate: Candidate, modules: list[Module]) -> dict[str, str]:
    values = {name: value for name in names for pattern, value in MODEL_SETTINGS.items() if pattern.fullmatch(name)}
    if model := next((each.model for each in frameworks_in(modules) if each.model), None):
        values = {name: model if value == "gpt-4o" and "MODEL" in name else value for name, value in values.items()}
    if candidate.is_program and not candidate.server:
        return {name: value for name, value in values.items() if name not in SET_BY_THE_SERVICE}
    # A factory's clients are replaced, and no model listens.
    return {name: value.replace("{model_url}", "https://model.invalid") for name, value in values.items()}


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()
