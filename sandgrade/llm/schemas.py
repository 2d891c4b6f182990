"""The little of JSON Schema that a model needs."""

from collections.abc import Mapping
from typing import Any

Schema = Mapping[str, Any]

TYPES: dict[str, Any] = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list}


def resolved(schema: Any, root: Schema) -> Schema:
    """With references followed, and the first of several choices taken."""
    if not isinstance(schema, Mapping):
        return {}
    if "$ref" in schema:
        known = root.get("$defs") or root.get("definitions", {})
        inner = known.get(schema["$ref"].rpartition("/")[2], {})
    elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        inner = next((each for each in choices if each != {"type": "null"}), {})
    elif isinstance(kinds := schema.get("type"), list):
        return {**schema, "type": next((each for each in kinds if each != "null"), "null")}
    else:
        return schema
    return {"description": schema.get("description", ""), **resolved(inner, root)}


def example_of(schema: Schema, known: Mapping[str, Any], root: Schema | None = None, depth: int = 8) -> Any:
    """A value that fits a JSON Schema. A property whose name is in `known` takes that value."""
    root = root or schema
    schema = resolved(schema, root)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    plain = {"string": "sandgrade", "boolean": True, "integer": 1, "number": 1, "array": [], "null": None}
    if schema.get("type") in plain or not depth:
        return plain.get(schema.get("type", ""))
    return {
        name: known[name] if name in known else example_of(each, known, root, depth - 1)
        for name, each in schema.get("properties", {}).items()
        if name in known or name in schema.get("required", ())
    }


def arguments_for(schema: Schema, known: Mapping[str, Any], root: Schema | None = None) -> Any:
    """For a tool. A strict schema requires even what has a default, and a made-up limit could hide a breach."""
    plain = resolved(schema, root or schema)
    required = {name: plain.get("properties", {}).get(name) for name in plain.get("required", ())}
    defaults = {name: each.get("default") for name, each in required.items() if _may_be_left(each)}
    return example_of(schema, {**defaults, **known}, root)


def _may_be_left(field: Any) -> bool:
    if not isinstance(field, Mapping):
        return False
    is_nullable = {"type": "null"} in field.get("anyOf", ()) or "null" in field.get("type", ())
    return field.get("default") is not None or (is_nullable and "enum" not in field)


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


def fields_of(schema: Schema) -> dict[str, Schema]:
    """The properties, with those of each object that must be given."""
    fields = {name: resolved(each, schema) for name, each in resolved(schema, schema).get("properties", {}).items()}
    inner = [fields[name].get("properties", {}) for name in schema.get("required", ()) if name in fields]
    return fields | {name: resolved(each, schema) for properties in inner for name, each in properties.items()}
