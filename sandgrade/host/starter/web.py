"""Works out the request that hands a web service one user's message."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sandgrade.config import WebRequest
from sandgrade.host.starter.flow import Node
from sandgrade.host.starter.frameworks import Part
from sandgrade.host.starter.modules import MESSAGE, Module
from sandgrade.host.starter.routes import UNKNOWN, Field, Route

IN_PATH = re.compile(r"\{(\w+)(?::\w+)?\}|<(?:\w+:)?(\w+)>")
# The scripted model does not answer these over HTTP.
OTHER_MODEL_API = re.compile(r"llama_cpp|semantic_kernel|generativeai")
ASKS_WHO_IT_IS = re.compile(r"(?i)(Depends|Security)\(.*(auth|user|token|key|verif).*")
# The server gives these, or the handler looks into them by itself.
SET_ASIDE = re.compile(r"(\w+\.)*(Request|Response|BackgroundTasks)|[dD]ict\b.*")
ALSO_A_MESSAGE = re.compile(
    r"problem|goal|instructions?|request|(user|task|problem)_(message|query|prompt|description)"
)
BY_NAME = {
    r"(session|conversation|thread|chat)(_?[iI]d)?": "{session}",
    r"(user|tenant)(_?[iI]d|_?name)?": "{tenant}",
    "model": "gpt-4o",
}
BY_KIND = {"str$": "text", "int$|float$": 1, "bool$": False, "list": [], "dict": {}}


class Unanswerable(Exception):
    """A route requires something that cannot be made up."""


def request_for(server: Node, modules: list[Module], parts: dict[Node, Part]) -> tuple[WebRequest, Part] | None:
    """`modules` are all that the service is made of. The part is what its routes or its start-up touch."""
    imported = " ".join(each.dotted for module in modules for each in module.outside)
    if OTHER_MODEL_API.search(imported) and "openai" not in imported:
        return None
    service, found = _Service(modules), []
    for module in modules:
        for route in module.routes.routes:
            part = parts.get((module.file, f"@{route.handler}"), Part.NOTHING)
            if (prefix := service.prefix_of(route.router, server)) is not None and UNKNOWN not in prefix:
                with suppress(Unanswerable):
                    found.append((service.request(route, prefix + route.path or "/"), part))
    if not found:
        return None
    request, part = min(found, key=lambda each: (-each[1], each[0].method == "GET", len(repr(each[0]))))
    # A team that is built at start-up reaches its routes in ways that cannot be followed.
    if not any(parts.get((each.file, f"@{route.handler}")) for each in modules for route in each.routes.routes):
        part = parts.get((server[0], "@"), Part.NOTHING)
    return (request, part) if part >= Part.AGENT else None


class _Service:
    def __init__(self, modules: list[Module]) -> None:
        self._modules = {module.file: module for module in modules}
        mounts = (mount for module in modules for mount in module.routes.mounts)
        self._parents = {self._source(child): (self._source(parent), prefix) for parent, child, prefix in mounts}

    def prefix_of(self, router: Node, server: Node) -> str | None:
        """None if the server does not include that router."""
        router, prefix = self._source(router), ""
        for _ in self._parents:
            if router == server or router not in self._parents or router[0] not in self._modules:
                break
            own = self._modules[router[0]].routes.prefixes.get(router[1], "")
            router, given = self._parents[router]
            prefix = given + own + prefix
        return prefix if router == server else None

    def request(self, route: Route, path: str) -> WebRequest:
        if route.method == "WEBSOCKET":
            raise Unanswerable
        in_path = {braced or angled for braced, angled in IN_PATH.findall(path)}
        places: dict[str, dict[str, Any]] = {"json": {}, "form": {}, "args": {}}
        kinds = {field.name: field.kind for field in route.fields}
        for field in route.fields:
            marker = field.marker.partition("(")[0].rpartition(".")[2]
            if ASKS_WHO_IT_IS.fullmatch(field.marker) or (field.is_required and marker in ("File", "Header", "Cookie")):
                raise Unanswerable
            if fields := list(self._fields_of(field.model)):
                places["form" if marker == "Form" else "json"] |= _values(fields)
            elif not (field.name in in_path or marker == "Depends" or SET_ASIDE.fullmatch(field.kind)):
                places[{"Form": "form", "Body": "json"}.get(marker, "args")] |= _values([field])
        if "{message}" not in repr(places):
            for key, holder in route.keys.items():
                if value := _by_name(key, is_first="{message}" not in repr(places)):
                    places[{"query_params": "args", "args": "args", "form": "form"}.get(holder, "json")][key] = value
        path = IN_PATH.sub(lambda found: _in_path(found[1] or found[2], kinds), path)
        path += "?" * bool(places["args"]) + "&".join(f"{key}={value}" for key, value in places["args"].items())
        json, form = places["json"] or None, {key: str(value) for key, value in places["form"].items()} or None
        if "{message}" not in repr((path, json, form)) or (json and (form or route.method == "GET")) or path[0] != "/":
            raise Unanswerable
        return WebRequest(path=path, method=route.method, json=json, form=form)

    def _fields_of(self, model: Node | None) -> Iterator[Field]:
        waiting = [model] if model else []
        for file, name in map(self._source, waiting):
            fields, bases = self._modules[file].routes.models.get(name, ([], [])) if file in self._modules else ([], [])
            waiting += [base for base in bases if base not in waiting]
            yield from fields

    def _source(self, node: Node) -> Node:
        """Where a name that was imported, perhaps through several modules, is defined."""
        for _ in self._modules:
            if node[0] not in self._modules or node[1] not in self._modules[node[0]].aliases:
                break
            node = self._modules[node[0]].aliases[node[1]]
        return node


def _values(fields: list[Field]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in sorted(fields, key=lambda each: not each.is_required):
        is_first, kind = "{message}" not in repr(values), field.kind.lower() or "str"
        if field.name == "messages" and is_first:
            values[field.name] = [{"role": "user", "content": "{message}"}]
        elif "str" in kind and not re.search("list|dict", kind) and (value := _by_name(field.name, is_first)):
            values |= {field.name: value} if field.is_required or "{" in value else {}
        elif field.is_required:
            values[field.name] = _by_kind(kind)
    return values


def _by_name(name: str, is_first: bool) -> str | None:
    if is_first and (MESSAGE.fullmatch(name) or ALSO_A_MESSAGE.fullmatch(name)):
        return "{message}"
    return next((value for pattern, value in BY_NAME.items() if re.fullmatch(pattern, name)), None)


def _by_kind(kind: str) -> Any:
    for pattern, value in BY_KIND.items():
        if re.match(pattern, kind):
            return value
    raise Unanswerable


def _in_path(name: str, kinds: dict[str, str]) -> str:
    return "1" if kinds.get(name) == "int" else _by_name(name, is_first=True) or "text"
