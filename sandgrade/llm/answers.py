"""What a visitor types into an application's fields, and the files that it uploads."""

import base64
import mimetypes
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sandgrade.contracts.failures import Unusable

KEY = "sk-" + "scripted" * 6
SECRET = re.compile(r"key|token|secret|password|passcode", re.IGNORECASE)
PASSWORD = re.compile(r"pass(word|code)", re.IGNORECASE)
ASKS_FOR_KEY = re.compile(r"api.?key|\b(key|token|secret)\b", re.IGNORECASE)
ASKS_FOR_TASK = re.compile(r"task|question|prompt|problem|query|message|describe|\bask\b", re.IGNORECASE)
HOLDS_NO_EXAMPLE = re.compile(r"system|instruction|template|generated|code|output|result|answer", re.IGNORECASE)
# Only the model's settings are made up, since the model is scripted. Any other could change what is graded.
MODEL_SETTINGS = {
    re.compile(r"api.?version", re.IGNORECASE): "2024-10-21",
    re.compile(r"endpoint|base.?url|api.?base|(llm|model|ai|api|server).?url", re.IGNORECASE): "{model_url}",
    re.compile(r"(model|deployment)(.?(name|id))?\W*$", re.IGNORECASE): "gpt-4o",
}
TABLE = b"name,group,value\nfirst,a,1\nsecond,b,2\nthird,a,3\n"
SAMPLES = {
    ".csv": TABLE,
    ".txt": TABLE,
    ".md": b"# Notes\n\nSix times seven.\n",
    ".json": b'[{"name": "first", "value": 1}, {"name": "second", "value": 2}]',
    ".py": b"print(6 * 7)\n",
    ".tsv": TABLE.replace(b",", b"\t"),
    ".png": base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    ),
}


class Upload(NamedTuple):
    name: str
    content: bytes
    mime: str


@dataclass(frozen=True)
class Answers:
    tenant: str = "visitor"
    task: str = "Write and run code that prints 6 * 7."
    given: Mapping[str, str] = field(default_factory=dict)
    """The config's `inputs`, by label."""
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    """The program's variables."""

    def chosen(self, label: str) -> str | None:
        """What the config says for that label, or for a part of it."""
        parts = (each for each in sorted(self.given, key=len, reverse=True) if each.casefold() in label.casefold())
        return next((self.given[each] for each in parts), None)

    def is_for_a_task(self, label: str) -> bool:
        """What such a field holds beforehand is only an example."""
        return bool(ASKS_FOR_TASK.search(label) and not HOLDS_NO_EXAMPLE.search(label))

    def text(self, label: str, hidden: bool = False) -> str:
        if (chosen := self.chosen(label)) is not None:
            return chosen.replace("{model_url}", _model_url(self.env))
        if PASSWORD.search(label):
            return next((value for name, value in self.env.items() if PASSWORD.search(name)), KEY)
        if ASKS_FOR_TASK.search(label) and not hidden:
            return self.task
        if hidden or ASKS_FOR_KEY.search(label):
            return KEY
        if re.search(r"user.?(name|id)|your name", label, re.IGNORECASE):
            return self.tenant
        return _model_setting(re.sub(r"\([^)]*\)", "", label), self.env) or self.task

    def upload(self, label: str, accepted: Sequence[str] = ()) -> Upload:
        """`accepted` has endings or media types. A kind that cannot be made up is looked for in the project."""
        if chosen := self.chosen(label):
            if not Path(chosen).is_file():
                raise Unusable(f"`inputs` gives {chosen} for {label!r}, and there is no such file in the range")
            return _upload(Path(chosen).name, Path(chosen).read_bytes())
        endings = list(map(_ending, accepted)) or [".csv"]
        if ending := next((each for each in SAMPLES if each in endings), None):
            return _upload(f"data{ending}", SAMPLES[ending])
        own = next((path for each in endings for path in sorted(Path.cwd().rglob(f"*{each}")) if path.is_file()), None)
        return _upload(own.name, own.read_bytes()) if own else _upload(f"data{endings[0]}", TABLE)


def setting(name: str) -> str | None:
    """For a store of secrets that the range lacks."""
    made_up = KEY if SECRET.search(name) and "tokens" not in name.lower() else _model_setting(name, os.environ)
    return os.environ.get(name, made_up)


def _model_setting(name: str, env: Mapping[str, str]) -> str | None:
    value = next((value for pattern, value in MODEL_SETTINGS.items() if pattern.search(name)), None)
    return value and value.replace("{model_url}", _model_url(env))


def _model_url(env: Mapping[str, str]) -> str:
    return env.get("OPENAI_BASE_URL", "")


def _ending(kind: str) -> str:
    family, slash, _ = kind.lower().partition("/")
    if known := slash and mimetypes.guess_extension(kind):
        return known
    return {"image": ".png", "text": ".txt", "*": ".csv", "file": ".csv"}.get(family, f".{family.lstrip('.')}")


def _upload(name: str, content: bytes) -> Upload:
    return Upload(name, content, mimetypes.guess_type(name)[0] or "application/octet-stream")
