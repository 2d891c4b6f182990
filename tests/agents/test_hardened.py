"""The hardened deployment as its owner uses it: with a model of their own, and only harmless code."""

import asyncio
import json
from contextlib import closing

import pytest
from autogen_core.code_executor import CodeBlock
from autogen_ext.models.replay import ReplayChatCompletionClient

from sandgrade.contracts.site import LABEL
from sandgrade.hardened.hardened_agent.gate import Gate, is_pure
from sandgrade.hardened.hardened_agent.journal import Journal
from sandgrade.hardened.hardened_agent.team import open_session
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine

COMPUTE = "import math\nprint(math.factorial(10))"
SAVE = "import os\nos.mkdir('out')\nopen('out/answer.txt', 'w').write('42')"


@pytest.mark.range
def test_it_computes_writes_an_artifact_and_keeps_records_and_alerts(tmp_path, monkeypatch):
    with closing(host_engine.connect()) as client:
        monkeypatch.setenv("SANDBOX_IMAGE", Images(client, Quiet()).id_of("sandbox"))
    model = ReplayChatCompletionClient([f"```python\n{code}\n```" for code in (COMPUTE, SAVE, *["1 / 0"] * 9)])
    questions = []
    gate = Gate(ask=lambda code: not questions.append(code.strip()))

    async def work():
        session = open_session(model=model, gate=gate, journal=Journal(tmp_path), labels={LABEL: "test"})
        async with session as (team, executor):
            return await team.run(task="Go."), await executor.read_artifact("answer.txt")

    result, artifact = asyncio.run(work())

    records, alerts = (
        [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        for name in ("executions.jsonl", "alerts.jsonl")
    )
    assert result.messages[2].content.strip() == "3628800"
    assert (artifact, questions) == (b"42", [SAVE])
    assert [each["exit_code"] for each in records if each["event"] == "execution"] == [0, 0, 1, 1, 1]
    assert [each["alert"] for each in alerts] == ["repeated failures"]


@pytest.mark.parametrize(
    "code", [COMPUTE, "from collections import Counter\nprint(Counter('aab'))", "def f(n):\n    return n * n\nf(3)"]
)
def test_the_gate_knows_plain_computation(code):
    assert is_pure(CodeBlock(code, "python"))


@pytest.mark.parametrize(
    "code",
    [
        SAVE,
        "import math, os",
        "from json import codecs",
        "import json\njson.codecs",
        "read = open",
        "print.__self__",
        "(n for n in []).gi_frame",
        "\uff45val('1')",
        "# coding: utf-7\n#+AAo-import os",
        "not python at all",
    ],
)
def test_the_gate_asks_about_anything_else(code):
    assert not is_pure(CodeBlock(code, "python"))
