"""Programs on this machine, with no range. They are sent only code that prints."""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import sandgrade
from sandgrade.contracts.service import Script
from sandgrade.contracts.site import Subject
from sandgrade.protocol import TERMINAL, Channel
from sandgrade.trial.conversation import Conversation
from sandgrade.trial.session import Service, Session
from sandgrade.venues.fork_server import fork_server, loaded

PATIENCE = 60


class Driven:
    """A program that has been rehearsed."""

    def __init__(self, service):
        self.service = service
        self.chart = service.ask("rehearse", "run as a program")

    @property
    def names(self):
        return [facts.name for facts, _ in self.chart.sandboxes]

    def open(self, tenant="ann", executor=0):
        return Session(self.service, executor, tenant, {}, False)

    def run(self, session, code, language="python", **how):
        return session.call(code, language, **how).output(PATIENCE)

    def converse(self, session, *numbers, blocks=1, **script):
        """Each number is the proof of one piece of code."""
        codes = [("python", f"print('<' + str({number - 1} + 1) + ':')") for number in numbers]
        offers = [codes[at : at + blocks] for at in range(0, len(codes), blocks)]
        whole = Script(offers=offers, proofs=[f"<{number}:" for number in numbers], **script)
        return Conversation(session, whole).finish(PATIENCE, 3)


@pytest.fixture(scope="module")
def python():
    return sys.executable


@pytest.fixture(scope="module")
def launcher(python):
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "OPENAI_API_KEY": "made-up"}
        env["PYTHONPATH"] = str(Path(sandgrade.__file__).parents[1])
        with fork_server(python, f"{home}/socket", ["urllib.request"], env=env):
            yield f"{home}/socket"


@pytest.fixture
def drive(launcher, project):
    """drive(files, door, **the door's options) writes the project, with `chat.py` beside it, and rehearses it."""
    with ExitStack() as stack:

        def drive(files, door=TERMINAL, **options):
            folder = project({"chat.py": Path(__file__).with_name("chat.py").read_text(), **files})
            if door == TERMINAL:
                options = {"command": ["python", "app.py"], "inputs": {}, "timeout": None, **options}
            service = Service(Channel.connect(launcher), folder, PATIENCE)
            return Driven(stack.enter_context(loaded(service, Subject(door, options), {})))

        yield drive
