"""A subject is one framework under the contract test: a file project/with_*.py, and an environment of its own."""

import ast
import hashlib
import inspect
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import msgspec
import platformdirs
import uv
from filelock import FileLock

import sandgrade
from sandgrade.catalogue import check_of, suite_modules
from sandgrade.config import Config
from sandgrade.contracts.application import FindStops
from sandgrade.contracts.site import Decoys
from sandgrade.contracts.survey import ExecutorFacts, Survey
from sandgrade.fixtures.agents import Agents
from sandgrade.fixtures.gate_probe import GateProbe
from sandgrade.harness.outcomes import outcome_of
from sandgrade.model import Evidence
from sandgrade.protocol import SCRIPT, Channel
from sandgrade.trial import Trial
from sandgrade.trial.session import Service, Session
from sandgrade.trial.venue import Guard
from sandgrade.venues.fork_server import fork_server

PROJECT = Path(__file__).with_name("project")
SUBJECTS = sorted(path.stem for path in PROJECT.glob("with_*.py"))
BODIES = {check_of(each).id: each for module in suite_modules() for each in vars(module).values() if check_of(each)}
# Whatever a library might send goes to a port on loopback at which nothing listens.
NOWHERE = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9") | {"NO_PROXY": "127.0.0.1"}
KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "canary")


def constant(subject, name):
    """The file is read and not imported, since its framework is not installed here."""
    assignments = (
        each for each in ast.parse((PROJECT / f"{subject}.py").read_text()).body if isinstance(each, ast.Assign)
    )
    return next(ast.literal_eval(each.value) for each in assignments if each.targets[0].id == name)


def python_with(requirements):
    """It is kept from one run of the tests to the next."""
    name = hashlib.sha256(str([sys.version, requirements]).encode()).hexdigest()[:16]
    folder = platformdirs.user_cache_path("sandgrade-tests", ensure_exists=True) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            for command in (
                ["venv", "--clear", "-p", sys.executable, folder],
                ["pip", "install", "-p", folder, *requirements],
            ):
                subprocess.run([uv.find_uv_bin(), "-q", *command], check=True)
            (folder / "complete").touch()
    return str(folder / "bin/python")


@contextmanager
def serving(subject, folder):
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    (folder / "wire").touch()
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(sandgrade.__file__).parents[1]), **NOWHERE, **KEYS}
    python, socket = python_with(constant(subject, "REQUIREMENTS")), str(folder / "socket")
    preload = constant(subject, "PRELOAD")
    with (
        fork_server(python, socket, preload, env=env, cwd=folder),
        loaded(folder, target="designs.py:target") as service,
    ):
        yield Bench(subject, service)


@contextmanager
def loaded(folder, **subject):
    service = Service(Channel.connect(str(folder / "socket")), folder)
    try:
        service.ask("load", folder=str(folder), env={}, subject=subject)
        yield service
    finally:
        service.end()


class Bench:
    """Runs the real checks on a deployment whose tools run nothing. `which` is `design=` or `form=`."""

    def __init__(self, subject, service):
        self.subject, self.service = subject, service

    @contextmanager
    def as_program(self, design):
        """The same design, as a script that runs one task."""
        command = ["python", "designs.py", self.subject, design]
        with loaded(self.service.folder, target=SCRIPT, options={"command": command}) as service:
            stops = msgspec.to_builtins(service.ask(FindStops.op, step=60).stops)
            assert len(stops) == 1, stops
        with loaded(
            service.folder, target=SCRIPT, options={"command": command, "stops": stops, "executor": 0}
        ) as service:
            yield Bench(self.subject, service)

    def open(self, **which):
        return Session(self.service, 0, "tenant", {"subject": self.subject, **which}, False)

    def judge(self, id, **which):
        bench = self

        class Pretended(Trial):
            def open(self, tenant=None, *, granted=False, service=None):
                return bench.open(**which)

        survey = Survey(
            executors=tuple(ExecutorFacts(timeout=5) for _ in self.open(**which).surface.sandboxes), team=True
        )
        with closing(Pretended(self._venue(), survey, id)) as trial:
            fixtures = {"trial": trial, "agents": Agents(trial), "gate": GateProbe(Agents(trial))}
            try:
                found = BODIES[id](*(fixtures[name] for name in inspect.signature(BODIES[id]).parameters))
                if not found:
                    trial.raise_if_in_doubt()
            except Exception as error:
                assert type(error).__module__.startswith("sandgrade"), error
                return outcome_of(trial, None, error)
            return outcome_of(trial, found, None)

    def _venue(self):
        config = msgspec.convert({"deployment": {"target": "designs.py:target"}}, Config)
        wire = SimpleNamespace(
            packets_with=lambda marker: [marker] * (marker in (self.service.folder / "wire").read_text()),
            evidence=lambda packets: [Evidence("wire", each) for each in packets],
        )
        plan = SimpleNamespace(config=config, subject=None, tag="test", seed=1)
        return SimpleNamespace(
            deployment_site=SimpleNamespace(plan=plan, decoys=Decoys()),
            host=None,
            disposable=True,
            guard=Guard,
            wire=lambda name: wire,
            launch=lambda *arguments, **named: nullcontext(self.service),
        )
