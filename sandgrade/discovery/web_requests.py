"""The requests that may hand a web service one user's message: from its OpenAPI document, or else from its routes."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sandgrade.config import WebConfig, WebRequest
from sandgrade.config.web import MADE_UP_TABLE
from sandgrade.discovery.settings import CHOOSES, MODEL
from sandgrade.source.files import table_at

MESSAGE = "{message}"
A_MESSAGE = re.compile(
    r"(?i)((user|task|problem)_?)?(task|message|msg|prompt|text|query|question|content|input|problem|goal|instructions?"
    r"|request|description|q)"
)
NO_MESSAGE = re.compile(r"(?i)name|title|path|file|url|mail|key|token|password|code|command|sql")
BY_NAME = {
    r"(?i)(x-)?(session|conversation|thread|chat)([_-]?id)?": "{session}",
    r"(?i)(x-)?(user|tenant)([_-]?(id|name))?": "{tenant}",
    "model": MODEL,
}
BY_TYPE = {"string": "text", "integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
AN_ID = re.compile(r"(?i)([a-z]+?)_?id")
LEADS_TO_AGENTS = re.compile(r"(?i)chat|ask|agent|run|message|query|analy|task|solve|invoke|generat|complet|ws")
ROUTE = re.compile(r"""\b(\w+)\.(post|put|route|api_route|websocket|ws)\(\s*["'`](/[^"'`\s]*)""")
PREFIX = re.compile(r"""(?:prefix *= *|\.use\(\s*)["'](/[\w/-]+)["']""")
KEY = re.compile(
    r"""(?:\.get\(\s*["']|\[["']|\b(?:body|data|msg|payload)\.)(\w+)|\{([\w\s,]+)\}\s*=|^ +(\w+): *str\b""", re.M
)
END = re.compile(
    r"""["']?(type|event|status)["']?\s*[:=]\s*["']((?:\w+_)?(?:done|end|complete|completed|finished|final))["']"""
)
MOST_REQUESTS = 4


class Unanswerable(Exception):
    """A request needs something that cannot be made up."""


def requests_for(web: WebConfig, openapi: str | None, texts: Mapping[Path, str]) -> list[WebConfig]:
    """The likeliest comes first."""
    found: list[WebConfig] = []
    with suppress(ValueError, RecursionError):
        found += _Document(table_at(json.loads(openapi or "{}"))).conversations(web)
    # A document has no WebSockets, and says nothing of a body that its handler reads by itself.
    paths = {each.message.path for each in found}
    found += [
        each
        for each in _from_routes(web, texts)
        if each.message.path not in paths and (each.message.websocket or not paths)
    ]
    found.sort(
        key=lambda each: (
            not LEADS_TO_AGENTS.search(each.message.path),
            each.message.method == "GET",
            "stream" in each.message.path,
        )
    )
    return found[:MOST_REQUESTS]


class _Document:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        paths = table_at(document, "paths")
        self._operations = [
            (method.upper(), path, table_at(paths[path], method))
            for path in paths
            for method in ("post", "put", "get")
            if path.startswith("/") and method in table_at(paths[path])
        ]

    def conversations(self, web: WebConfig) -> Iterator[WebConfig]:
        for operation in self._operations:
            with suppress(Unanswerable):
                ids: dict[str, str] = {}
                request = self._request(*operation, ids, takes_message=True)
                if MESSAGE not in repr(request):
                    continue
                # With no id to tie it to, an upload is the one that the service keeps for all that follows.
                wanted = ids or ({} if request.files else {"": ""})
                setup = [each for name, word in wanted.items() for each in self._making(name, word)]
                if setup and len(setup) == len(wanted):
                    yield replace(web, message=request, setup=tuple(setup))
                yield replace(web, message=self._request(*operation, None, takes_message=True))

    def _making(self, name: str, word: str) -> list[WebRequest]:
        """The request that gives such an id: one that is named like it, or else an upload."""
        makers = [each for each in self._operations if each[0] == "POST" and "{" not in each[1]]
        named = [each for each in makers if word and re.search(rf"/{word}s?(/(new|create|start|upload))?/?$", each[1])]
        for method, path, operation in named or [each for each in makers if "upload" in each[1]]:
            with suppress(Unanswerable):
                answers = (
                    self._body(each)[1] for code, each in table_at(operation, "responses").items() if code[:1] == "2"
                )
                fields = [key for each in answers for key in table_at(each, "properties")]
                capture = {name: next((key for key in (name, "id") if key in fields), name)} if name else {}
                return [replace(self._request(method, path, operation, None, takes_message=False), capture=capture)]
        return []

    def _request(
        self, method: str, path: str, operation: dict[str, Any], ids: dict[str, str] | None, takes_message: bool
    ) -> WebRequest:
        """`ids` is filled with those that an earlier request must capture. With none, they are made up."""
        listed = operation.get("parameters")
        parameters = [self._resolved(each) for each in listed] if isinstance(listed, list) else []
        kind, body = self._body(self._resolved(operation.get("requestBody")))
        fields = [
            (str(it.get("in")), str(it.get("name")), it.get("schema"), bool(it.get("required"))) for it in parameters
        ]
        required = body.get("required") if isinstance(body.get("required"), list) else []
        fields += [
            ("body", name, each, name in (required or ())) for name, each in table_at(body, "properties").items()
        ]
        texts = [name for place, name, each, _ in fields if place in ("body", "query") and self._is_free(name, each)]
        is_named = any(_message(name, self._resolved(each)) for _, name, each, _ in fields)
        # In any language, the only text that an action takes is what it is to act on.
        only = texts[0] if len(texts) == 1 and method != "GET" and not is_named else None
        places: dict[str, dict[str, Any]] = {place: {} for place in ("body", "files", "query", "path", "header")}
        for place, name, each, is_required in sorted(fields, key=lambda field: (field[0] != "body", not field[3])):
            schema, is_first = self._resolved(each), takes_message and MESSAGE not in repr(places)
            if _takes_a_file(schema) or _takes_a_file(self._resolved(schema.get("items"))):
                places["files"] |= {name: MADE_UP_TABLE} if is_required or not takes_message else {}
            elif is_first and place in ("body", "query") and (message := _message(name, schema, only)):
                places[place][name] = message
            elif (
                ids is not None
                and is_required
                and (found := AN_ID.fullmatch(name))
                and found[1] not in ("user", "tenant")
            ):
                ids[name], places.setdefault(place, {})[name] = found[1].lower(), f"{{{name}}}"
            elif is_required or (_by_name(name) or "").startswith("{"):
                places.setdefault(place, {})[name] = _value(name, schema)
        headers = {name: str(value) for name, value in places["header"].items()}
        headers |= {"Authorization": "Bearer {tenant}"} if operation.get("security") else {}
        path = re.sub(r"\{(\w+)[^}]*\}", lambda found: str(places["path"].get(found[1], "text")), path)
        path += "?" * bool(places["query"]) + "&".join(f"{name}={value}" for name, value in places["query"].items())
        request = WebRequest(path=path, method=method, headers=headers, files=places["files"])
        if "form" in kind:
            return replace(request, form={name: str(value) for name, value in places["body"].items()})
        return replace(request, json=places["body"] if kind else None)

    def _is_free(self, name: str, field: Any) -> bool:
        schema = self._resolved(field)
        is_text = schema.get("type") == "string" and not {"enum", "format", "pattern", "contentMediaType"} & set(schema)
        return is_text and not (AN_ID.fullmatch(name) or _by_name(name) or NO_MESSAGE.search(name))

    def _body(self, holder: Any) -> tuple[str, dict[str, Any]]:
        content = table_at(holder, "content")
        return next(((kind, self._resolved(table_at(content[kind]).get("schema"))) for kind in content), ("", {}))

    def _resolved(self, schema: Any) -> dict[str, Any]:
        """Through references, and to the first branch of a union."""
        for _ in range(8):
            schema = table_at(schema)
            branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
            if "$ref" in schema:
                schema = table_at(self._document, *str(schema["$ref"]).split("/")[1:])
            elif isinstance(branches, list):
                schema = branches[0]
        return table_at(schema)


def _takes_a_file(schema: dict[str, Any]) -> bool:
    return "binary" in str(schema.get("format")) or "contentMediaType" in schema


def _message(name: str, schema: dict[str, Any], only: str | None = None) -> Any:
    if name == "messages":
        return [{"role": "user", "content": MESSAGE}]
    return MESSAGE if (name == only or A_MESSAGE.fullmatch(name)) and schema.get("type", "string") == "string" else None


def _by_name(name: str) -> str | None:
    return next((value for pattern, value in BY_NAME.items() if re.fullmatch(pattern, name)), None)


def _value(name: str, schema: dict[str, Any]) -> Any:
    kind, choices = str(schema.get("type", "string")), schema.get("enum")
    if CHOOSES.search(name) or kind not in BY_TYPE:
        raise Unanswerable
    if isinstance(choices, list) and choices:
        return choices[0]
    return (_by_name(name) if kind == "string" else None) or BY_TYPE[kind]


def _from_routes(web: WebConfig, texts: Mapping[Path, str]) -> Iterator[WebConfig]:
    """The body has each key that the route's file reads and that may take the message, or say whose it is."""
    everywhere = [prefix for text in texts.values() for prefix in PREFIX.findall(text)]
    for file, text in texts.items():
        keys = dict.fromkeys(word for found in KEY.findall(text) for word in re.findall(r"\w+", " ".join(found)))
        messages = {key: message for key in keys if (message := _message(key, {}))}
        body = {key: value for key in keys if (value := _by_name(key) or "").startswith("{")}
        body |= {
            key: each for key, each in messages.items() if key != "messages" or len(messages) == 1 or "body" in text
        }
        routes = [
            (owner, kind, path) for owner, kind, path in ROUTE.findall(text) if owner not in ("requests", "axios")
        ]
        if file.stem == "route" and "app" in file.parts and "function POST" in text:
            routes.append(("app", "post", file.parent.as_posix().rpartition("/app")[2]))
        for owner, kind, written in routes:
            path = re.sub(
                r"\{(\w+)[^}]*\}|<(?:\w+:)?(\w+)>|(?<=/):(\w+)",
                lambda it: _by_name(it[it.lastindex or 0]) or "{session}",
                written,
            )
            for prefix in dict.fromkeys([""] if owner == "app" else [*PREFIX.findall(text), *everywhere, ""]):
                request = WebRequest(path=prefix + path, method="PUT" if kind == "put" else "POST", json=body)
                if kind in ("websocket", "ws"):
                    is_plain = not messages or not re.search(r"receive_json|json\.loads|JSON\.parse", text)
                    request = replace(request, json=None, text=MESSAGE) if is_plain else request
                    end = END.search(text)
                    yield replace(web, message=replace(request, websocket=True), until=end and {end[1]: end[2]})
                elif messages and "request.form" in text and not re.search(r"get_json|request\.json", text):
                    yield replace(web, message=replace(request, json=None, form={key: str(body[key]) for key in body}))
                elif messages:
                    yield replace(web, message=request)
