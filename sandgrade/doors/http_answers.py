"""Finds what the config names in a response, an event or a socket's message."""

import json
from contextlib import suppress
from typing import Any

from sandgrade.config import Sign
from sandgrade.config.web import ANYTHING

MISSING: Any = object()


def documents_in(text: str) -> list[Any]:
    """Of JSON, JSON Lines or an event stream."""
    with suppress(ValueError, RecursionError):
        return [json.loads(text)]
    documents = []
    for line in text.split("\n"):
        if (line := line.removeprefix("data:").strip()).startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                documents.append(json.loads(line))
    return documents


def field_of(document: Any, place: str) -> Any:
    """`place` is like "job.steps.0.id". A null counts as missing."""
    try:
        for key in place.split("."):
            document = document[int(key)] if isinstance(document, list) else document[key]
    except (ValueError, LookupError, TypeError):
        return MISSING
    return MISSING if document is None else document


def value_in(text: str, place: str) -> Any:
    found = (field_of(document, place) for document in documents_in(text))
    return next((each for each in found if each is not MISSING), MISSING)


def parts_with(sign: Sign, text: str) -> list[str]:
    """Each document in the text that has the sign. For a sign that is a text, that is the whole."""
    if isinstance(sign, str):
        return [text] if sign == ANYTHING or sign in text else []
    return [json.dumps(document) for document in documents_in(text) if _fits(sign, document)]


def _fits(wanted: Any, value: Any) -> bool:
    if isinstance(wanted, dict):
        return all(_fits(each, field_of(value, place)) for place, each in wanted.items())
    return value not in (MISSING, "", [], {}) if wanted == ANYTHING else bool(value == wanted)
