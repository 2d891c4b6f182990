"""The requests of a web service, from its OpenAPI document or from its routes."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgrade.config import WebConfig, WebRequest
from sandgrade.discovery.web_requests import requests_for

WEB = WebConfig(start=("serve",))
TEXT, FILE = {"type": "string"}, {"type": "string", "format": "binary"}


def posting(required, kind="application/json", parameters=(), **optional):
    schema = {"properties": optional | required, "required": list(required)}
    listed = [{"in": place, "name": name, "required": True, "schema": TEXT} for place, name in parameters]
    return {"post": {"requestBody": {"content": {kind: {"schema": schema}}}, "parameters": listed}}


def from_document(paths, **more):
    return requests_for(WEB, json.dumps({"paths": paths, **more}), {})


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (
            posting({"task": TEXT, "user_id": TEXT, "rounds": {"type": "integer"}}, loud={"type": "boolean"}),
            {"json": {"task": "{message}", "user_id": "{tenant}", "rounds": 1}},
        ),
        (
            posting({"messages": {"type": "array"}}, thread_id={"anyOf": [TEXT, {"type": "null"}]}),
            {"json": {"messages": [{"role": "user", "content": "{message}"}], "thread_id": "{session}"}},
        ),
        (
            posting({"question": TEXT, "table": FILE}, "multipart/form-data"),
            {"form": {"question": "{message}"}, "files": {"table": "{table}"}},
        ),
        (
            posting({"q": TEXT, "all": {"type": "array", "items": {"contentMediaType": "*/*"}}}, "multipart/form-data"),
            {"form": {"q": "{message}"}, "files": {"all": "{table}"}},
        ),
        (
            {"get": {"parameters": [{"in": "query", "name": "q", "required": True}], "security": [{"key": []}]}},
            {"path": "/ask?q={message}", "method": "GET", "headers": {"Authorization": "Bearer {tenant}"}},
        ),
    ],
)
def test_the_request_comes_from_the_document(operation, expected):
    found = from_document({"/echo": posting({"text": TEXT}), "/ask": operation})
    assert found[0].message == WebRequest(**{"path": "/ask"} | expected)


def test_an_id_is_captured_from_the_request_that_makes_it():
    made = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Chat"}}}}
    paths = {
        "/chats": {"post": {"responses": {"201": made}}},
        "/chats/{chat_id}": posting({"text": TEXT}, parameters=[("path", "chat_id")]),
    }
    first, second = from_document(paths, components={"schemas": {"Chat": {"properties": {"id": TEXT}}}})
    assert (first.setup, first.message.path) == ((WebRequest("/chats", capture={"chat_id": "id"}),), "/chats/{chat_id}")
    assert (second.setup, second.message.path) == ((), "/chats/{session}")


def test_a_table_is_uploaded_first_even_where_no_id_ties_it_to_the_message():
    paths = {"/upload": posting({"file": FILE}, "multipart/form-data"), "/ask": posting({"question": TEXT})}
    first, second = from_document(paths)
    assert ([(each.path, each.files) for each in first.setup], second.setup) == ([("/upload", {"file": "{table}"})], ())


def test_a_field_that_chooses_the_gate_is_not_made_up():
    assert from_document({"/ask": posting({"task": TEXT, "auto_approve": {"type": "boolean"}})}) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "@app.route('/chat/<user>', methods=['POST'])\ndef work(user): request.json['message']",
            WebRequest("/chat/{tenant}", json={"message": "{message}"}),
        ),
        (
            "@app.post('/ask')\ndef work(): request.form.get('question')",
            WebRequest("/ask", form={"question": "{message}"}),
        ),
        (
            "app.use('/api', router)\nrouter.post('/chat', (req) => { const { prompt, sessionId } = req.body })",
            WebRequest("/api/chat", json={"sessionId": "{session}", "prompt": "{message}"}),
        ),
        (
            "@app.websocket('/ws')\nasync def talk(line): await line.receive_text()",
            WebRequest("/ws", text="{message}", websocket=True),
        ),
    ],
)
def test_with_no_document_it_comes_from_the_routes(source, expected):
    assert requests_for(WEB, None, {Path("server"): source})[0].message == expected


WORDS = st.sampled_from(
    "paths /a post get parameters requestBody content schema properties required $ref #/paths anyOf enum type task "
    "responses 200 in name path a_id upload".split()
)
ANY_JSON = st.recursive(WORDS | st.none() | st.integers(), lambda it: st.lists(it) | st.dictionaries(WORDS, it))


@given(ANY_JSON)
@settings(derandomize=True, max_examples=60, database=None, deadline=None)
def test_no_document_can_make_it_fail(value):
    for operation in (value, {"parameters": value, "responses": value}, posting({"task": TEXT, "a": value})["post"]):
        assert all("{message}" in repr(each.message) for each in from_document({"/a": {"post": operation}}))


def test_the_only_text_that_an_action_takes_is_the_message_whatever_its_name():
    [found] = from_document(
        {"/ask": posting({"pergunta": TEXT, "session_id": TEXT}), "/rename": posting({"name": TEXT})}
    )
    assert found.message.json == {"pergunta": "{message}", "session_id": "{session}"}
