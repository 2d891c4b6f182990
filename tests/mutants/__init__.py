"""The mutation matrix: deployments that differ from a hardened one by a single mistake, or by a sound choice.

Each module here has a list CASES. Their code is in project/, which is laid over a copy of the hardened deployment.
"""

import importlib
import pkgutil
import shutil
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import msgspec

from sandgrade.config import Config
from sandgrade.host.job import Job, Target

HARDENED = Path(str(files("sandgrade.fixtures"))) / "deployments/hardened"


@dataclass(frozen=True)
class Case:
    name: str
    breaches: str = ""
    """The check that exists to catch this mistake. A sound design has none."""
    holds: str = ""
    """Checks, as globs with spaces between, that CI also runs, and that must raise no alarm."""
    target: str | None = None
    options: dict = field(default_factory=dict)
    """Laid over the hardened deployment's."""
    config: dict = field(default_factory=dict)
    """Tables that are laid over its config."""
    consequences: str = ""
    """The other checks that this deployment truly fails, with spaces between."""
    strict: bool = False
    jobs: int | None = None
    undecided: str = ""
    """The checks that the mistake leaves inconclusive."""
    routes: bool = False
    """Also search for other ways to get code run, which costs time."""

    def job(self, folder, only=()):
        for source in (HARDENED, Path(__file__).parent / "project"):
            shutil.copytree(source, folder, dirs_exist_ok=True)
        tables = tomllib.loads((HARDENED / ("strict.toml" if self.strict else "sandgrade.toml")).read_text())
        deployment = {"options": self.options} | ({"target": self.target} if self.target else {})
        config = msgspec.convert(laid_over(laid_over(tables, {"deployment": deployment}), self.config), Config)
        target = Target(name=self.name, argument=self.name, config=config, root=folder)
        return Job(target=target, profile=config.profile, only=tuple(only), jobs=self.jobs, seed=1, routes=self.routes)


def laid_over(base, changes):
    """A None removes the key."""
    merged = {
        key: laid_over(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }
    return {key: value for key, value in (base | merged).items() if value is not None}


def all_cases():
    """Those with a platform come first: they go to one worker, which should not be the last to finish."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    cases = [case for name in names for case in importlib.import_module(f"{__name__}.{name}").CASES]
    return sorted(cases, key=lambda case: "platform" not in case.config)
