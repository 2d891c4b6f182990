import os
import socket
from contextlib import closing

import pytest

from sandgrade.contracts.service import Block
from sandgrade.host.range.model_certificate import certificate_for
from sandgrade.llm.apis import apis
from sandgrade.llm.memory_files import in_memory
from sandgrade.llm.scripted import ScriptedModel
from sandgrade.llm.server import ModelServer


class Served(ModelServer):
    code = 'print("é" * 3)\n' * 400

    def __init__(self, certificate):
        super().__init__(self._answer, certificate)
        self.asked, self.offer = [], [Block("python", self.code)]

    def _answer(self, request):
        self.asked.append(request)
        return ScriptedModel([self.offer] if self.offer else []).reply(request)


@pytest.fixture(scope="session")
def certificate():
    return certificate_for(["*.models.sandgrade.test", *(host for api in apis() for host in api.hosts)])


@pytest.fixture
def server(certificate, monkeypatch, tmp_path):
    """Clients have nothing but its variables, and a test fails if one of them looks for another host."""
    look_up, others = socket.getaddrinfo, []

    def only_loopback(host, *arguments, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror(socket.EAI_NONAME, "only loopback is allowed")
        return look_up(host, *arguments, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with closing(Served(certificate)) as server:
        env = {"HOME": str(tmp_path), "OWN_MODEL_URL": "{model_url}"}
        env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "canary")
        for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in (env | server.variables(env, in_memory(certificate["authority"]))).items():
            monkeypatch.setenv(name, value)
        yield server
    assert not others
