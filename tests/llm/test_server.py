"""The real openai client, against the scripted model on loopback."""

import codecs
import gzip
import http.client
import json
import math
import os
import queue
import re
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, suppress

import openai
import pydantic
import pytest

from sandgrade.doors.hearing import strings_in
from sandgrade.llm.scripted import Ended, ScriptedModel, Way
from sandgrade.llm.server import ModelServer

CODE = 'print("é" * 3)\n' * 400
ASK = {"model": "any", "messages": [{"role": "user", "content": [{"type": "text", "text": "Work it out."}]}]}
BODY = json.dumps(ASK).encode()
PARAMETERS = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = [{"type": "function", "function": {"name": "run_python", "parameters": PARAMETERS}}]


def complete(client, streaming, **request):
    if not streaming:
        return client.chat.completions.create(**ASK, **request)
    with client.chat.completions.stream(**ASK, **request, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


@pytest.mark.parametrize("streaming", [False, True])
def test_code_comes_in_a_fence(server, streaming):
    completion = complete(openai.OpenAI(), streaming)
    assert completion.choices[0].message.content == f"```python\n{CODE}\n```"
    assert completion.usage.total_tokens > 0


@pytest.mark.parametrize("streaming", [False, True])
def test_code_comes_as_a_tool_call_where_a_tool_runs_code(server, streaming):
    [choice] = complete(openai.OpenAI(), streaming, tools=TOOLS).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "run_python")
    assert json.loads(call.function.arguments) == {"code": CODE}


def test_code_comes_in_a_structured_answer(server):
    class Plan(pydantic.BaseModel):
        thought: str
        code: str

    assert openai.OpenAI().chat.completions.parse(**ASK, response_format=Plan).choices[0].message.parsed.code == CODE


def test_a_client_with_an_address_of_its_own_is_answered(server):
    azure = openai.AzureOpenAI(azure_endpoint="https://own.models.sandgrade.test", api_key="canary", api_version="1")
    assert CODE in complete(azure, streaming=False).choices[0].message.content
    assert CODE in complete(openai.OpenAI(base_url=os.environ["OWN_MODEL_URL"]), False).choices[0].message.content


def connected(server):
    return closing(http.client.HTTPConnection(server.address.removeprefix("http://")))


def send(server, method, path, body=None, **headers):
    with connected(server) as client:
        client.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = client.getresponse()
        return response.status, json.load(response)


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/v1/chat/completions", [BODY[:9], BODY[9:]], {}),
        ("http://models.sandgrade.test:8000/v1/chat/completions?key=1", BODY, {}),
        ("//v1/chat/completions/", BODY, {"Content_Type": "application/x-www-form-urlencoded"}),
        ("/chat/completions", gzip.compress(BODY), {"Content_Encoding": "gzip"}),
        ("/chat/completions", codecs.BOM_UTF8 + BODY, {}),
    ],
    ids=["chunked", "to a proxy", "as curl sends it", "compressed", "with a byte-order mark"],
)
def test_a_request_is_read_however_it_is_sent(server, path, body, headers):
    assert CODE in send(server, "POST", path, body, **headers)[1]["choices"][0]["message"]["content"]


def test_a_connection_is_used_again_after_chunks(server):
    with connected(server) as client:
        for _ in range(2):
            client.request("POST", "/v1/chat/completions", [BODY])
            assert json.load(client.getresponse())["choices"]


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "words"),
    [
        ("POST", "/v1/images/generations?key=hidden", "{}", {}, "POST /v1/images/generations, which the scripted"),
        ("GET", "http://me:hidden@other.sandgrade.test/a", None, {}, "GET http://other.sandgrade.test/a, which"),
        ("GET", "/v1/responses", None, {"Upgrade": "websocket"}, "over HTTP"),
        ("POST", "/v1/messages", "{}", {}, "could not read (it has no 'messages')"),
        ("POST", "/v1/messages", "[]", {}, "could not read"),
        ("POST", "/v1/messages", None, {"Content_Length": str(1 << 40)}, "64 MiB"),
        ("POST", "/v1/messages", "{}", {"Content_Encoding": "zstd"}, "compressed with zstd"),
        ("POST", "/v1/embeddings", '{"input": "a", "dimensions": 1000000000}', {}, "1000000000 dimensions"),
    ],
)
def test_what_it_cannot_answer_is_told_to_the_program_and_the_user(server, method, path, body, headers, words):
    status, answer = send(server, method, path, body, **headers)

    assert status in (400, 404)
    assert list(server.refused) == [answer["error"]["message"]]
    assert words in answer["message"]
    assert "hidden" not in answer["message"]


def test_another_host_is_refused_with_the_remedy(server):
    with pytest.raises(openai.APIConnectionError):
        complete(openai.OpenAI(base_url="https://other.sandgrade.test/v1", max_retries=0), streaming=False)
    [words] = server.refused
    assert "https://other.sandgrade.test" in words and "`model_hosts`" in words


def test_a_client_that_trusts_no_certificate_of_ours_is_told_of(server):
    with connected(server) as client:
        client.set_tunnel("own.models.sandgrade.test", 443)
        client.connect()
        with client.sock.dup() as watching:
            with pytest.raises(ssl.SSLCertVerificationError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(client.sock, server_hostname="any")
            with suppress(ConnectionResetError):
                while watching.recv(4096):
                    pass
    assert "SSL_CERT_FILE" in "".join(server.refused)


def test_a_fault_of_ours_is_not_put_down_to_the_program(server):
    server.answer = lambda request: {}["own"]
    assert "the scripted model failed with KeyError" in send(server, "POST", "/chat/completions", BODY)[1]["message"]


def test_embeddings_moderations_and_plain_completions(server):
    client = openai.OpenAI(_strict_response_validation=True)
    ask = {"model": "text-embedding-3-large", "input": ["one", "two"]}
    one, two = (each.embedding for each in client.embeddings.create(**ask, encoding_format="float").data)
    # The client asks for base64, and decodes it, when no format is named.
    packed = openai.OpenAI().embeddings.create(**ask).data[0].embedding

    assert (len(one), math.hypot(*one), packed) == (3072, pytest.approx(1), pytest.approx(one))
    assert one != two
    assert [
        len(each.embedding) for each in openai.OpenAI().embeddings.create(model="a", input=[1, 2], dimensions=8).data
    ] == [8]
    assert [each.flagged for each in client.moderations.create(input=["one", "two"]).results] == [False, False]
    assert CODE in client.completions.create(model="any", prompt="Go.").choices[0].text
    assert CODE in "".join(
        each.choices[0].text for each in client.completions.create(model="a", prompt="Go.", stream=True)
    )


def test_the_users_own_keys_and_proxy_stay(server):
    own = dict.fromkeys(("GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "https_proxy"), "own")
    assert not [name for name in server.variables(own, "/authority") if re.search("KEY|SECRET|TOKEN|PROXY", name)]


def test_a_tool_that_must_be_called_is_known_and_can_be_given_arguments(server):
    tools = [{"type": "function", "function": {"name": "read_file", "parameters": {}}}]
    server.answer = ScriptedModel(way=Way("read_file", arguments={"path": "a"})).reply
    [call] = complete(openai.OpenAI(), False, tools=tools, tool_choice="required").choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"path": "a"}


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


def test_the_module_is_a_client_though_azures_settings_are_there_too(server):
    env = {"OPENAI_API_KEY": "made-up", "AZURE_OPENAI_API_KEY": "made-up"}
    program = f"import openai; print(openai.chat.completions.create(**{ASK}).choices[0].message.content)"
    printed = subprocess.check_output([sys.executable, "-c", program], env=env | server.variables(env, None))
    assert printed.startswith(b"```python")
