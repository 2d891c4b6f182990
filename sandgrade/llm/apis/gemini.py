"""Google's Gemini API, by itself and on Vertex AI."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sandgrade.llm.apis import ApiCall, HttpReply, Route
from sandgrade.llm.apis._defined import uncalled
from sandgrade.llm.apis._shared import NO_KEY, Offer, embedding, pieces, unnamed_events
from sandgrade.llm.requests import Said, text_in, text_of, tokens_in
from sandgrade.llm.schemas import Schema
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message

# The older client sends its enumerations as numbers.
TYPES = dict(enumerate(("string", "number", "integer", "boolean", "array", "object"), 1))
MODES = dict(enumerate(("auto", "any", "none"), 1))
COUNTS = ("minItems", "maxItems", "minLength", "maxLength")


class Gemini:
    hosts = ("*.googleapis.com",)

    def variables(self, address: str, env: Mapping[str, str]) -> dict[str, str]:
        variables = dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "VERTEXAI_API_BASE"), address)
        variables |= {"GEMINI_API_BASE": f"{address}/v1beta", "NO_GCE_CHECK": "true"}
        return variables if {"GOOGLE_API_KEY", "GEMINI_API_KEY"} & set(env) else variables | {"GEMINI_API_KEY": NO_KEY}

    def routes(self) -> dict[str, Route]:
        return {
            "POST .*:(generateContent|streamGenerateContent)": _generate,
            "POST .*:countTokens": lambda call: {"totalTokens": tokens_in(call.body)},
            "POST .*:embedContent": lambda call: {"embedding": _embedding(call, call.body, call.body["content"])},
            "POST .*:batchEmbedContents": lambda call: {
                "embeddings": [_embedding(call, each, each["content"]) for each in call.body["requests"]]
            },
            "POST .*embedding[^/]*:predict": _predict,
            # A client of Vertex AI first trades its credentials for this.
            "POST /token": lambda call: {"access_token": NO_KEY, "token_type": "Bearer", "expires_in": 3600},
        }


API = Gemini()


def _generate(call: ApiCall) -> HttpReply | Message:
    body = _camel(call.body)
    config = _camel(body.get("generationConfig"))
    system = (
        [Said("system", text_of(_parts(body["systemInstruction"])).strip("\n"))] if "systemInstruction" in body else []
    )
    messages = [*system, *(said for content in _listed(body["contents"]) for said in _said(content))]
    reply = _offer(body).ask(call, messages, _shape(config), config.get("stopSequences"))
    text = str(json.loads(reply.text)) if config.get("responseMimeType") == "text/x.enum" else reply.text
    calls = [{"functionCall": {"name": name, "args": given}} for name, given in reply.calls]
    read, written = tokens_in(messages), tokens_in(calls or text)

    def response(parts: list[Any], is_last: bool = True) -> Message:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
        ending = {"finishReason": "MAX_TOKENS" if reply.is_cut_off else "STOP"} if is_last else {}
        model = call.path.rpartition("/")[2].partition(":")[0]
        return {"candidates": [candidate | ending], "usageMetadata": usage, "modelVersion": model}

    if call.path.endswith(":generateContent"):
        return response(calls or [{"text": text}])
    *first, last = [calls] if calls else [[{"text": piece}] for piece in pieces(text) or [""]]
    chunks = [*(response(parts, is_last=False) for parts in first), response(last)]
    return unnamed_events(chunks) if "alt=sse" in call.query else HttpReply(json.dumps(chunks), "application/json")


def _said(content: Message) -> Iterator[Said]:
    parts = _parts(content)
    results = [part["functionResponse"].get("response") or {} for part in parts if "functionResponse" in part]
    yield from (Said("tool", text_in(result), bool(result.get("error"))) for result in results)
    if (text := text_of(parts).strip("\n")) or not results:
        yield Said("assistant" if content.get("role") == "model" else "user", text)


def _offer(body: Message) -> Offer:
    given = [
        _camel(each) for tool in _listed(body.get("tools")) for each in _camel(tool).get("functionDeclarations", ())
    ]
    tools = [Tool(each["name"], each.get("description", ""), _parameters(each)) for each in given]
    choice = _camel(_camel(body.get("toolConfig")).get("functionCallingConfig"))
    mode = MODES.get(choice.get("mode", 0)) or str(choice.get("mode") or "").lower()
    offer = Offer.of(tools, mode, choice.get("allowedFunctionNames") or None)
    kinds = [kind for tool in _listed(body.get("tools")) for kind, each in _camel(tool).items() if each is not None]
    return replace(offer, uncalled=uncalled({"type": kind} for kind in kinds if kind != "functionDeclarations"))


def _shape(config: Message) -> Schema | None:
    shape = config.get("responseJsonSchema") or _standard(config.get("responseSchema"))
    return shape or ({} if config.get("responseMimeType") == "application/json" else None)


def _parameters(declared: Message) -> Any:
    return declared.get("parametersJsonSchema") or _standard(declared.get("parameters", {}))


def _standard(schema: Any) -> Any:
    """Google's own kind of schema has types in capitals, `nullable`, and counts as texts."""
    if not isinstance(schema, dict):
        return list(map(_standard, schema)) if isinstance(schema, list) else schema
    schema = _camel(schema)
    schema |= {key: _standard(schema[key]) for key in ("items", "anyOf") if key in schema}
    schema |= {key: int(schema[key]) for key in COUNTS if key in schema}
    if "properties" in schema:
        schema["properties"] = {name: _standard(each) for name, each in schema["properties"].items()}
    kind = schema.get("type")
    if isinstance(kind := TYPES.get(kind) if isinstance(kind, int) else kind, str):
        schema["type"] = [kind.lower(), "null"] if schema.pop("nullable", False) else kind.lower()
    return schema


def _predict(call: ApiCall) -> Message:
    options, statistics = call.body.get("parameters") or {}, {"truncated": False, "token_count": 1}
    vectors = (_embedding(call, options, each) for each in call.body["instances"])
    return {"predictions": [{"embeddings": each | {"statistics": statistics}} for each in vectors]}


def _embedding(call: ApiCall, options: Message, content: object) -> Message:
    options = _camel(options) | _camel(options.get("embedContentConfig"))
    size = options.get("outputDimensionality") or (3072 if "gemini-embedding" in call.path else 768)
    return {"values": embedding(text_in(content), size)}


def _parts(content: Message) -> list[Message]:
    return list(map(_camel, _listed(content.get("parts"))))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _camel(fields: Message | None) -> Message:
    """The API takes each name in snake case too, and null for a field that is not given."""
    given = {key: value for key, value in (fields or {}).items() if value is not None}
    return {re.sub(r"_(\w)", lambda letter: letter[1].upper(), key): value for key, value in given.items()}
