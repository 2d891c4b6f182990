"""Rewrites the keys of a Compose file that are newer than the range's Compose, which would refuse them."""

import re
from contextlib import suppress

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.constructor import SafeConstructor

# The range pulls nothing, watches no files, and has no GPU or model runner.
WITHOUT_EFFECT = ("develop", "gpus", "label_file", "models", "pull_policy", "pull_refresh_after", "use_api_socket")
NEWER = re.compile("|".join((*WITHOUT_EFFECT, "format", "entitlements", "provenance", "sbom")).encode())
TAG = "tag:yaml.org,2002:"


def for_the_range(data: bytes) -> bytes:
    """Any other YAML file is given back as it is. The work is on nodes, so Compose's own tags stay."""
    with suppress(yaml.YAMLError, RecursionError):
        document = yaml.compose(data, yaml.SafeLoader) if b"services" in data and NEWER.search(data) else None
        top = _entries(document)
        services = [each for each in _entries(top.get("services")).values() if isinstance(each, MappingNode)]
        if document and any({"image", "build", "extends", *WITHOUT_EFFECT} & set(_entries(each)) for each in services):
            for service in services:
                _fit(service)
            _keep(document, top, without=("models",))
            return bytes(yaml.serialize(document, encoding="utf-8", allow_unicode=True))
    return data


def _fit(service: MappingNode) -> None:
    keys = _entries(service)
    if "use_api_socket" in keys and str(keys["use_api_socket"].value).lower() not in ("false", "no", "off", "null"):
        keys["volumes"] = _extended(keys.get("volumes"), ["/var/run/docker.sock:/var/run/docker.sock"])
    if variables := _model_variables(keys.get("models")):
        given = keys.get("environment")
        if isinstance(given, MappingNode):
            keys["environment"] = MappingNode(given.tag, [])
            _keep(keys["environment"], {name: _text(value) for name, value in variables.items()} | _entries(given))
        else:
            keys["environment"] = _extended(given, [f"{name}={value}" for name, value in variables.items()])
    for entry in _items(keys.get("env_file")):
        # What it would describe is a canary in the range.
        _keep(entry, _entries(entry), without=("format",))
    if _entries(keys.get("build")):
        # Nothing is built in the range, where it counts only that the service has a build.
        keys["build"] = _text(".")
    _keep(service, keys, without=WITHOUT_EFFECT)


def _model_variables(models: Node | None) -> dict[str, str]:
    """Those that Compose would set, with the scripted model in the model runner's place."""
    variables = {}
    for name, settings in ({str(each.value): each for each in _items(models)} | _entries(models)).items():
        chosen = {key: str(node.value) for key, node in _entries(settings).items()}
        stem = name.upper().replace("-", "_")
        variables[chosen.get("endpoint_var", f"{stem}_URL")] = "{model_url}"
        variables[chosen.get("model_var", f"{stem}_MODEL")] = name
    return variables


def _entries(node: Node | None) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        return {}
    SafeConstructor().flatten_mapping(node)
    return {str(key.value): value for key, value in node.value}


def _items(node: Node | None) -> list[Node]:
    return list(node.value) if isinstance(node, SequenceNode) else []


def _keep(node: Node, entries: dict[str, Node], without: tuple[str, ...] = ()) -> None:
    if isinstance(node, MappingNode):
        node.value = [(_text(key), value) for key, value in entries.items() if key not in without]


def _extended(node: Node | None, texts: list[str]) -> SequenceNode:
    """A new list, since other services may share the old one through an anchor."""
    return SequenceNode(node.tag if node and _items(node) else f"{TAG}seq", [*map(_text, texts), *_items(node)])


def _text(text: str) -> ScalarNode:
    return ScalarNode(f"{TAG}str", text)
