"""What a failed start showed, and the changes that can be made for another try."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sandgrade.config import Stub
from sandgrade.contracts.symptoms import Symptoms
from sandgrade.discovery import settings
from sandgrade.discovery.candidates import Candidate
from sandgrade.source.files import text_of

IN_THE_RANGE = re.compile(r"/srv/jobs/[\w-]+/\w+/app/")
OUR_FRAME = re.compile(r'(?m)^File "(<frozen runpy>|/srv/lib/).*\n(?:(?!File "|[\w.]+(Error|Exception)\b).*\n){0,2}')
BORDER = "".join(map(chr, range(0x2500, 0x2580))) + " \t"
NO_MODULE = re.compile(r"No module named '?([\w.]+)|cannot import name '(\w+)' from '([\w.]+)' \(unknown location")


@dataclass(frozen=True)
class Remedy:
    said: str
    """What is changed, or else what the user must do."""
    changed: Candidate | None = None
    is_made_up: bool = True


@dataclass(frozen=True)
class FailedStart:
    candidate: Candidate
    cause: str
    symptoms: Symptoms
    dates: Callable[[], Sequence[date]] = field(default=tuple)
    """The days on which the project, and then its requirements, were last changed."""

    @cached_property
    def said(self) -> str:
        return f"{self.last_words}\n{IN_THE_RANGE.sub('', self.cause)}"

    @cached_property
    def last_words(self) -> str:
        """Without the boxes round them, the range's own folders, and the frames that started the program."""
        lines = filter(None, (line.strip(BORDER) for line in self.symptoms.last_words.splitlines()))
        return IN_THE_RANGE.sub("", OUR_FRAME.sub("", "\n".join(lines)))

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {file: text_of(file) for file in self.candidate.source}

    @cached_property
    def missing_module(self) -> str:
        return "".join(whole or f"{package}.{name}" for whole, name, package in NO_MODULE.findall(self.said)[-1:])

    @cached_property
    def unset(self) -> dict[str, bool]:
        """The variables that its source reads and that it was not given, each with whether it has a default."""
        read = settings.variables_in(self.texts).items()
        return {name: has_default for name, has_default in read if not self.has_variable(name)}

    def has_variable(self, name: str) -> bool:
        return name in self.symptoms.variables or name in self.candidate.service.env

    def with_variables(self, env: dict[str, str]) -> Remedy:
        stubs = tuple(Stub(url=value) for value in env.values() if value.endswith(".invalid"))
        folders = tuple(value for value in env.values() if value == settings.FOLDER)
        said = " ".join(f"{name}={value}" for name, value in env.items())
        return self.with_service(said, env=env, stubs=stubs, folders=folders)

    def with_service(self, said: str, **more: Any) -> Remedy:
        """Lists and tables are added to."""
        service = self.candidate.service
        for key, value in more.items():
            had = getattr(service, key)
            if isinstance(value, dict | tuple):
                more[key] = had | value if isinstance(value, dict) else tuple(dict.fromkeys(had + value))
        return Remedy(said, replace(self.candidate, service=replace(service, **more)))

    def with_packages(self, lines: Sequence[str]) -> Remedy:
        added = tuple(dict.fromkeys([*self.candidate.packages, *lines]))
        return Remedy(f"the requirement {shlex.join(lines)}", replace(self.candidate, packages=added))

    def with_arguments(self, words: Sequence[str]) -> Remedy:
        deployment, command = self.candidate.deployment, (*self.candidate.deployment.program, *words)
        changed = replace(deployment, script=command) if deployment.script else replace(deployment, mcp=command)
        return Remedy(f"the arguments {shlex.join(words)}", replace(self.candidate, deployment=changed))


def taking_back(name: str) -> str:
    return f"If git ignores {name}, and it holds no real secret, take it back in .sandgradeignore: !/{name}"


def naming_its_package(file: str) -> Remedy:
    return Remedy(f"Name the Debian package that has {file} in sandgrade.toml, under [service] as `programs`.")
