"""The routes of a FastAPI or Flask module, and the shapes of the data that they take."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from sandgrade.host.starter.flow import Flow, Function, Node, dotted_name, parameters

METHODS = ("post", "put", "get", "websocket")
MOUNTS = ("include_router", "register_blueprint")
UNKNOWN = "\0"
"""Stands for a prefix that is computed."""


class Field(Struct, frozen=True):
    """A handler's parameter, or a field of a model."""

    name: str
    kind: str
    """Its annotation, as it is written."""
    is_required: bool
    marker: str = ""
    """The call that says where it comes from, such as `Form(...)` or `Depends(user)`."""
    model: Node | None = None


class Route(Struct, frozen=True):
    router: Node
    method: str
    path: str
    handler: str
    fields: list[Field]
    keys: dict[str, str]
    """Those that the handler looks up by itself, each with what it looks in."""


class Routes(Struct, frozen=True):
    routes: list[Route]
    mounts: list[tuple[Node, Node, str]]
    """A router, one that it includes, and the prefix that it gives it."""
    prefixes: dict[str, str]
    """By each router's name, its own."""
    models: dict[str, tuple[list[Field], list[Node]]]
    """By each class's name, its fields and its bases."""


def routes_of(tree: ast.Module, calls: list[ast.Call], flow: Flow) -> Routes:
    mounts = (
        (flow.global_node(call.func.value), flow.global_node(call.args[0]), _prefix(call))
        for call in calls
        if isinstance(call.func, ast.Attribute) and call.func.attr in MOUNTS and call.args
    )
    made = ((each.targets[0], each.value) for each in tree.body if isinstance(each, ast.Assign))
    return Routes(
        routes=[route for each in tree.body if isinstance(each, Function) for route in _routes(each, flow)],
        mounts=[(parent, child, prefix) for parent, child, prefix in mounts if parent and child],
        prefixes={
            dotted_name(name): _prefix(call) for name, call in made if isinstance(call, ast.Call) and _prefix(call)
        },
        models={each.name: _model(each, flow) for each in tree.body if isinstance(each, ast.ClassDef) and each.bases},
    )


def _routes(function: Function, flow: Flow) -> Iterator[Route]:
    for call in function.decorator_list:
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args):
            continue
        methods, path = [call.func.attr], getattr(call.args[0], "value", None)
        if call.func.attr in ("route", "api_route"):
            listed = (node for each in call.keywords if each.arg == "methods" for node in ast.walk(each))
            methods = [str(node.value).lower() for node in listed if isinstance(node, ast.Constant)] or ["get"]
        method = next((each for each in METHODS if each in methods), None)
        if method and isinstance(path, str) and (router := flow.global_node(call.func.value)):
            yield Route(router, method.upper(), path, function.name, _fields(function, flow), dict(_keys(function)))


def _fields(function: Function, flow: Flow) -> list[Field]:
    arguments = function.args
    unset = len(arguments.posonlyargs) + len(arguments.args) - len(arguments.defaults)
    defaults = [*[None] * unset, *arguments.defaults, *arguments.kw_defaults]
    pairs = zip(parameters(function), defaults, strict=True)
    return [_field(each.arg, each.annotation, default, flow) for each, default in pairs]


def _model(definition: ast.ClassDef, flow: Flow) -> tuple[list[Field], list[Node]]:
    annotated = (each for each in definition.body if isinstance(each, ast.AnnAssign))
    fields = [_field(dotted_name(each.target), each.annotation, each.value, flow) for each in annotated]
    return fields, list(filter(None, map(flow.global_node, definition.bases)))


def _field(name: str, kind: ast.expr | None, default: ast.expr | None, flow: Flow) -> Field:
    marker = default if isinstance(default, ast.Call) else None
    if marker:
        given = [*marker.args[:1], *(each.value for each in marker.keywords if (each.arg or "").startswith("default"))]
        default = next((each for each in given if getattr(each, "value", None) is not ...), None)
    if isinstance(kind, ast.Subscript) and isinstance(kind.slice, ast.Tuple) and "Annotated" in dotted_name(kind):
        kind, *notes = kind.slice.elts or [kind]
        marker = next((each for each in notes if isinstance(each, ast.Call)), marker)
    return Field(
        name=name,
        kind=ast.unparse(kind) if kind else "",
        is_required=default is None,
        marker=ast.unparse(marker) if marker else "",
        model=flow.global_node(kind) if isinstance(kind, ast.Name | ast.Attribute) else None,
    )


def _keys(function: Function) -> Iterator[tuple[str, str]]:
    for node in ast.walk(function):
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr == "get"
            and node.args
        ):
            holder, key = node.func.value, node.args[0]
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            holder, key = node.value, node.slice
        else:
            continue
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            yield key.value, dotted_name(holder).rpartition(".")[2]


def _prefix(call: ast.Call) -> str:
    values = (each.value for each in call.keywords if each.arg in ("prefix", "url_prefix"))
    return next((str(each.value) if isinstance(each, ast.Constant) else UNKNOWN for each in values), "")
