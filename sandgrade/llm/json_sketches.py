"""The shape of an answer that a prompt only sketches, as a planner's or a classifier's does."""

import json
import re
from contextlib import suppress
from typing import Any

from sandgrade.contracts.service import Script
from sandgrade.llm.schemas import Schema

DEMAND = re.compile(r"\b(respond|return|reply|output|answer)\b[^.\n]{0,40}\bjson\b[^{]{0,300}(?=\{)", re.IGNORECASE)
ABOUT_CODE = re.compile(r"\b(code|python|script|bash|shell|command|cmd|tool)s?\b", re.IGNORECASE)
TO_JSON = {
    r"\btrue *(\||/|or) *false\b|(?<=: )<?bool(ean)?>?": "true",
    r'("[^"]*"|\d|null)( *(\||or) *("[^"]*"|null))+': r"\1",
    r"(?<=: )(<[^>]*>|int|float|number)": "1",
    r"(?<=: )str(ing)?\b": '"text"',
    r",? *\.\.\.(?= *[\]}])": "",
}
LONGEST = 3000


def sketched_shape(prompt: str) -> Schema | None:
    """None for a prompt that speaks of code, since its JSON may be what that code is to print."""
    if ABOUT_CODE.search(prompt.replace(Script().task, "")) or not (demand := DEMAND.search(prompt)):
        return None
    sketch = prompt[demand.end() : demand.end() + LONGEST]
    for loose, strict in TO_JSON.items():
        sketch = re.sub(loose, strict, sketch)
    with suppress(ValueError, RecursionError):
        example = json.JSONDecoder().raw_decode(sketch)[0]
        fields = {name: {"const": _first_choice(value)} for name, value in example.items()}
        return {"type": "object", "properties": fields, "required": list(fields)}
    return None


def _first_choice(value: Any) -> Any:
    return value.partition("|")[0].strip() if isinstance(value, str) else value
