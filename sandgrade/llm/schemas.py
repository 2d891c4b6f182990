"""The little of JSON Schema that a model needs."""

import math
import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Schema = Mapping[str, Any]
Known = Mapping[str, Any]

TYPES: dict[str, Any] = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list}
FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
WORD = "sandgrade"
# A tool may use these, so none of them leads off the machine.
FORMATS = {
    "date": "2030-01-01",
    "time": "00:00:00Z",
    "date-time": "2030-01-01T00:00:00Z",
    "duration": "PT1M",
    "email": f"{WORD}@{WORD}.invalid",
    "hostname": "localhost",
    "ipv4": "127.0.0.1",
    "ipv6": "::1",
    **dict.fromkeys(("uri", "url"), f"http://127.0.0.1:9/{WORD}"),
    **dict.fromkeys(("uuid", "uuid4"), "00000000-0000-4000-8000-000000000000"),
}
REPEAT = r"(?:([*?])|\+|\{(\d{1,3})[\d,]*\})?\??"
GROUP = re.compile(rf"(?<!\\)\((?:\?:|\?P?<\w+>)?((?:\\.|[^()\\])*)\){REPEAT}")
ATOM = re.compile(rf"(\[(?:\\.|[^\]])+\]|\\.|[^^$]){REPEAT}")
MAX_DEPTH, MAX_ITEMS, MAX_LENGTH = 8, 50, 10_000


def branches(schema: Any, root: Schema, depth: int = MAX_DEPTH) -> Iterator[Schema]:
    """Each thing but null that a value may be, with references followed."""
    if not isinstance(schema, Mapping) or not depth:
        return
    own = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
    if isinstance(reference := schema.get("$ref"), str):
        choices: Any = [root]
        for step in reference.split("/")[1:]:
            choices = [each.get(step) for each in choices if isinstance(each, Mapping)]
    elif parts := schema.get("allOf"):
        for part in parts:
            own = _both(own, next(branches(part, root, depth - 1), {}))
        choices = [{}]
    elif not (choices := schema.get("anyOf") or schema.get("oneOf")):
        if isinstance(kinds := own.get("type"), list):
            schema = own | {"type": next((each for each in kinds if each != "null"), "null")}
        yield schema
        return
    inner = (each for choice in choices for each in branches(choice, root, depth - 1))
    yield from (_both(own, each) for each in inner if each.get("type") != "null")


def _both(outer: Schema, inner: Schema) -> dict[str, Any]:
    both = {**outer, **inner}
    if "properties" in outer:
        both["properties"] = {**outer["properties"], **inner.get("properties", {})}
    if "required" in outer:
        both["required"] = [*outer["required"], *inner.get("required", ())]
    return both


def resolved(schema: Any, root: Schema) -> Schema:
    """With references followed, and the first of several choices taken."""
    return next(branches(schema, root), {})


def example_of(schema: Schema, known: Known, root: Schema | None = None) -> Any:
    """A value that fits a JSON Schema. A property whose name is in `known` takes that value, however deep it lies."""
    return _Maker(root or schema, keeps_defaults=False).value(schema, [known], MAX_DEPTH)


def arguments_for(schema: Schema, known: Known, root: Schema | None = None, more: Sequence[Known] = ()) -> Any:
    """For a tool. A strict schema requires even what has a default, and a made-up limit could hide a breach.

    Where `known` lands in an item of a list, each of `more` makes a further item.
    """
    return _Maker(root or schema, keeps_defaults=True).value(schema, [known, *more], MAX_DEPTH)


@dataclass(frozen=True)
class _Maker:
    root: Schema
    keeps_defaults: bool

    def value(self, declared: Any, knowns: Sequence[Known], depth: int) -> Any:
        known = knowns[0]
        choices = list(branches(declared, self.root)) or [{}]
        schema = max(choices, key=lambda each: self._held(each, known))
        kind = schema.get("type", "array" if "items" in schema else "object")
        if schema.get("enum") or "const" in schema:
            return schema.get("enum", [schema.get("const")])[0]
        if kind == "string":
            return _text(schema)
        if kind in ("integer", "number"):
            return _number(schema)
        if kind not in ("array", "object") or not depth:
            return {"boolean": True, "array": []}.get(kind)
        if kind == "array":
            return self._items(schema, knowns, depth - 1)
        properties, fields = schema.get("properties", {}), {}
        # What has found its place is not sent again further down.
        rest = [{name: value for name, value in each.items() if name not in properties} for each in knowns]
        for name, each in properties.items():
            if name in known:
                fields[name] = known[name]
            elif self._held(each, rest[0]):
                fields[name] = self.value(each, rest, depth - 1)
                rest = [{key: value for key, value in rest[0].items() if not self._held(each, [key])}]
            elif name in schema.get("required", ()):
                is_left = self.keeps_defaults and _may_be_left(each)
                fields[name] = each.get("default") if is_left else self.value(each, [{}], depth - 1)
        return fields

    def _items(self, schema: Schema, knowns: Sequence[Known], depth: int) -> list[Any]:
        item, least = schema.get("items", {}), min(int(schema.get("minItems", 0)), MAX_ITEMS)
        items = [self.value(each, [{}], depth) for each in schema.get("prefixItems", ())]
        items += [self.value(item, [known], depth) for known in knowns if self._held(item, known)]
        filler = self.value(item, [{}], depth) if len(items) < least else None
        others = resolved(item, self.root).get("enum") or [filler]
        if schema.get("uniqueItems") and len(others) == 1 and type(filler) in (str, int):
            others = [filler + (str(at) if type(filler) is str else at) for at in range(least)]  # type: ignore[operator]
        return [*items, *(others[at % len(others)] for at in range(least - len(items)))][: schema.get("maxItems")]

    def _held(self, schema: Any, names: Collection[str]) -> int:
        """How many of these have a place in it."""
        return len({name for name, _ in _all_fields(schema, self.root) if name in names}) if names else 0


def _may_be_left(field: Any) -> bool:
    if not isinstance(field, Mapping):
        return False
    is_nullable = {"type": "null"} in field.get("anyOf", ()) or "null" in field.get("type", ())
    return field.get("default") is not None or (is_nullable and "enum" not in field)


def _text(schema: Schema) -> str:
    text = FORMATS.get(schema.get("format", ""), WORD)
    with suppress(re.error):
        if not re.search(pattern := schema.get("pattern", ""), text):
            text = _matching(pattern)
    return text.ljust(min(int(schema.get("minLength", 0)), MAX_LENGTH), text[-1:] or "a")[: schema.get("maxLength")]


def _matching(pattern: str) -> str:
    """The first of each choice, as few times as it may come. That does for an id, not for every pattern."""

    def repeated(text: str, match: re.Match[str]) -> str:
        return text * (0 if match[2] else int(match[3] or 1))

    def character(atom: str) -> str:
        return next((each for each in string.ascii_letters + string.printable if re.fullmatch(atom, each)), "")

    while len(pattern) < MAX_LENGTH and (group := GROUP.search(pattern)):
        pattern = pattern[: group.start()] + repeated(group[1].partition("|")[0], group) + pattern[group.end() :]
    return "".join(repeated(character(atom[1]), atom) for atom in ATOM.finditer(pattern.partition("|")[0]))


def _number(schema: Schema) -> float:
    """As near to 1 as it may be."""
    above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
    least, most = schema.get("minimum", above), schema.get("maximum", below)
    step, near = schema.get("multipleOf") or 1, min(max(1, least), most)
    steps = [step * (math.ceil(near / step) + offset) for offset in (0, 1, -1)]
    fitting = (each for each in [*steps, near] if least <= each <= most and above < each < below)
    value: float = next(fitting, (least + most) / 2)
    return value


def misfit_in(arguments: Mapping[str, Any], schema: Schema) -> str | None:
    """What is plainly wrong with them."""
    for name, each in schema.get("properties", {}).items():
        if name not in arguments:
            if name in schema.get("required", ()):
                return f"{name} is missing"
        elif not isinstance(value := arguments[name], TYPES.get(str(each.get("type")), object)):
            return f"{name} is not of the type {each['type']}"
        elif value not in each.get("enum", [value]):
            return f"{name} is not one of {each['enum']}"
    return None


def fields_of(schema: Schema, anywhere: re.Pattern[str] | None = None) -> dict[str, Schema]:
    """The properties, with those of each object that must be given, and any further down that match `anywhere`."""
    fields = {name: resolved(each, schema) for name, each in resolved(schema, schema).get("properties", {}).items()}
    inner = [fields[name].get("properties", {}) for name in schema.get("required", ()) if name in fields]
    fields |= {name: resolved(each, schema) for properties in inner for name, each in properties.items()}
    for name, each in _all_fields(schema, schema) if anywhere else ():
        if anywhere and anywhere.fullmatch(name):
            fields.setdefault(name, resolved(each, schema))
    return fields


def _all_fields(schema: Any, root: Schema) -> Iterator[tuple[str, Any]]:
    """In every list and every branch, the nearest first."""
    waiting, seen = [schema], set[int]()
    for each in waiting:
        if id(each) not in seen:
            seen.add(id(each))
            for branch in branches(each, root):
                yield from branch.get("properties", {}).items()
                waiting += [*branch.get("properties", {}).values(), branch.get("items")]
