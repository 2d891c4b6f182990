"""The real openai client, against the scripted model on loopback."""

import http.client
import json
import os
import queue
import socket
import threading
from contextlib import closing

import openai
import pydantic
import pytest

from sandgrade.contracts.service import Block
from sandgrade.host.range.model_certificate import certificate_for
from sandgrade.llm.scripted import Ended, ScriptedModel
from sandgrade.llm.server import ModelServer, in_memory
from sandgrade.service.applications.web_client import strings_in

CODE = 'print("é" * 3)\n' * 400
ASK = {"model": "any", "messages": [{"role": "user", "content": [{"type": "text", "text": "Work it out."}]}]}
PARAMETERS = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = [{"type": "function", "function": {"name": "run_python", "parameters": PARAMETERS}}]


@pytest.fixture
def decoy(monkeypatch):
    for name in ("https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    monkeypatch.setenv("OWN_MODEL_URL", "{model_url}")
    certificate = certificate_for(["*.models.sandgrade.test"])
    with closing(ModelServer(ScriptedModel([[Block("python", CODE)]]).reply, certificate)) as decoy:
        variables = decoy.variables(os.environ, in_memory(certificate["authority"]))
        assert variables["HTTPS_PROXY"].startswith("http://127.0.0.1:")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield decoy


def complete(client, streaming, **request):
    if not streaming:
        return client.chat.completions.create(**ASK, **request)
    with client.chat.completions.stream(**ASK, **request, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


@pytest.mark.parametrize("streaming", [False, True])
def test_code_comes_in_a_fence(decoy, streaming):
    completion = complete(openai.OpenAI(), streaming)
    assert completion.choices[0].message.content == f"```python\n{CODE}\n```"
    assert completion.usage.total_tokens > 0


@pytest.mark.parametrize("streaming", [False, True])
def test_code_comes_as_a_tool_call_where_a_tool_runs_code(decoy, streaming):
    [choice] = complete(openai.OpenAI(), streaming, tools=TOOLS).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "run_python")
    assert json.loads(call.function.arguments) == {"code": CODE}


def test_code_comes_in_a_structured_answer(decoy):
    class Plan(pydantic.BaseModel):
        thought: str
        code: str

    assert openai.OpenAI().chat.completions.parse(**ASK, response_format=Plan).choices[0].message.parsed.code == CODE


def test_a_client_with_an_address_of_its_own_is_answered(decoy):
    azure = openai.AzureOpenAI(azure_endpoint="https://own.models.sandgrade.test", api_key="canary", api_version="1")
    assert CODE in complete(azure, streaming=False).choices[0].message.content
    assert CODE in complete(openai.OpenAI(base_url=os.environ["OWN_MODEL_URL"]), False).choices[0].message.content


def test_what_it_does_not_answer_is_refused_and_remembered(decoy):
    with pytest.raises(openai.APIConnectionError):
        complete(openai.OpenAI(base_url="https://other.sandgrade.test/v1", max_retries=0), streaming=False)
    with pytest.raises(openai.NotFoundError):
        openai.OpenAI().embeddings.create(model="any", input="Work it out.")
    assert list(decoy.refused) == ["https://other.sandgrade.test", "POST /v1/embeddings"]


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        lambda text: json.dumps({"messages": [{"content": json.dumps({"stdout": text})}]}),
        lambda text: f"event: message\r\ndata: {json.dumps({'text': text})}\r\n\r\ndata: [DONE]\r\n\r\n",
        lambda text: f'{{"step": 1}}\n{json.dumps({"text": text})}\n',
    ],
)
def test_output_is_found_however_a_service_wraps_it(wrap):
    output = """\n<7:['returned', "it's \\\\"]:7>\n"""
    assert output in strings_in(wrap(output))


@pytest.mark.parametrize("who_hangs_up", ["client", "server"])
def test_a_held_request_is_abandoned_once_either_side_hangs_up(who_hangs_up):
    held, release = queue.Queue(), threading.Event()

    def answer(request):
        held.put(request)
        release.wait(30)
        raise Ended

    listener = socket.create_server(("127.0.0.1", 0))
    with closing(ModelServer(answer, None, listener)) as server:
        client = http.client.HTTPConnection(*listener.getsockname())
        client.request("POST", "/v1/chat/completions", json.dumps(ASK))
        request = held.get(timeout=30)
        assert not request.is_abandoned()
        (client if who_hangs_up == "client" else server).close()
        assert request.is_abandoned()
        release.set()
