"""Puts fakes in place of the secrets in a project's settings and key files, so that the program still starts."""

import json
import re
import secrets
import string
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandgrade.host.range.fake_private_keys import FakePrivateKeys
from sandgrade.secrecy import MENTION, PRIVATE_KEY, Found, is_secret, looks_random, secrets_in

LARGEST = 256 << 10
MOST_IN_SETTINGS = 20
"""A file with more is a table of data, whatever its columns are called."""
SETTINGS = frozenset(
    ".cfg .conf .config .crt .ini .json .json5 .jsonc .key .pem .properties .tfvars .toml .yaml .yml".split()
)
# Source, and what else may check or repeat a password. These are read, and never changed.
OTHER_TEXTS = frozenset(".cjs .ipynb .js .mjs .py .sh .sql .ts".split())
# A script, a Compose file and the recipe of an image are source, though they are named like settings.
IS_SOURCE = re.compile(r"\A#!|^(services:|FROM )", re.MULTILINE)
PREFIX_OR_ESCAPE = re.compile(r"^(?:[A-Za-z]{2,6}[-_]){1,2}|^(?:AIza|AKIA|eyJ)|%[0-9A-Fa-f]{2}|\\.|(?P<changed>\w)")
ALPHABETS = ("123456789", "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase, string.digits)


@dataclass(frozen=True)
class KeyFiles:
    faked: dict[Path, bytes]
    """The new content of each file that had a secret."""
    secrets: frozenset[str]
    """All that were seen, in source too."""


def read_key_files(paths: Iterable[Path], settings: str = "") -> KeyFiles:
    """A password that source or the run's own `settings` repeat stays, since the program may compare the two."""
    files: dict[Path, tuple[str, str, list[Found]]] = {}
    others, seen = [settings], set[str]()
    for path in filter(_may_hold_keys, paths):
        try:
            data = path.read_bytes()
            text = data.decode(encoding := json.detect_encoding(data), "surrogateescape")
        except (OSError, UnicodeError):
            continue
        if "\0" in text:
            continue
        found = _secrets_of(path, text)
        seen |= {text[start:end] for start, end, _ in found}
        if path.suffix.lower() in OTHER_TEXTS or IS_SOURCE.search(text):
            others.append(text)
        else:
            files[path] = text, encoding, found
    private_keys, fakes = FakePrivateKeys(), dict[str, str]()
    texts = {}
    for path, (text, _, found) in files.items():
        for start, end, issued in reversed(found):
            real = text[start:end]
            if issued or not any(real in other for other in others):
                if real not in fakes:
                    fakes[real] = _fake(real, private_keys)
                text = text[:start] + fakes[real] + text[end:]
        texts[path] = text
    faked = {
        path: new.encode(encoding, "surrogateescape")
        for path, (text, encoding, _) in files.items()
        if (new := private_keys.with_their_certificates(texts[path])) != text
    }
    return KeyFiles(faked, frozenset(seen))


def _may_hold_keys(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_named_so = MENTION.search(path.name) or "requirements" in path.name or path.name.startswith("OAI_CONFIG")
    if not (suffix in SETTINGS | OTHER_TEXTS | {""} or (is_named_so and suffix not in (".csv", ".jsonl", ".md"))):
        return False
    with suppress(OSError):
        return not path.is_symlink() and path.is_file() and path.stat().st_size <= LARGEST
    return False


def _secrets_of(path: Path, text: str) -> list[Found]:
    found = secrets_in(text)
    alone = re.fullmatch(r"\s*([\w.+/=-]{8,})\s*", text)
    if alone and not found and (is_secret(path.stem, alone[1]) or (path.suffix == ".key" and looks_random(text))):
        return [Found(*alone.span(1))]
    return found if len(found) <= MOST_IN_SETTINGS else [each for each in found if each.issued]


def _fake(real: str, private_keys: FakePrivateKeys) -> str:
    """With the same length, prefix and kinds of character, so that what checks its form accepts it."""

    def changed(part: re.Match[str]) -> str:
        alphabet = next((each for each in ALPHABETS if part["changed"] and part[0] in each), None)
        return secrets.choice(alphabet) if alphabet else part[0]

    if not PRIVATE_KEY.match(real):
        return PREFIX_OR_ESCAPE.sub(changed, real)
    return private_keys.in_place_of(real) or re.sub(
        r"(?<!\\)[A-Za-z0-9+/]{16,}", lambda line: PREFIX_OR_ESCAPE.sub(changed, line[0]), real
    )
