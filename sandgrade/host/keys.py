"""Keeps secrets out of all that a command shows or writes. `sandgrade.secrecy` says what one is."""

import base64
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar, cast
from urllib.parse import quote, unquote

from msgspec import Struct, to_builtins
from msgspec.structs import asdict, replace

from sandgrade.errors import SetupError
from sandgrade.secrecy import EVIDENCE, NOT_SHOWN, SCHEME, is_secret, looks_random, named_values, secrets_in

if TYPE_CHECKING:
    from sandgrade.host.job import Job

Value = TypeVar("Value")

SHORTEST = 6
PIECE = 10
"""Texts are cut short before they come here, so any this many characters of a longer key are hidden too."""
STRIDE = PIECE // 2
# What people type where a key is demanded and none is needed. To hide these everywhere would only blank out prose.
PLACEHOLDER = re.compile(
    r"(?=.{,12}$)([\W_]|api|dummy|empty|example|fake|key|local|needed|no|none|not|ollama|password|placeholder"
    r"|postgres|required|sandbox|sandgrade|secret|sk|test|token|unused)+|\d{,7}",
    re.IGNORECASE,
)
DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# These hold only sandgrade's own words, and programs go by them.
KEPT_FIELDS = frozenset({"id", "check", "file", "kind", "venue", "tag", "witness", "catalogue", "references"})

_terminals: list["Keys"] = []


class Keys:
    """Hides what `secrecy` finds in a text, and the secrets that it was told of wherever they stand."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._words: set[str] = set()
        self._spellings: set[str] = set()
        self._pieces: set[str] = set()
        self._starts: set[str] = set()
        self.add(keys)

    @classmethod
    def of(cls, job: "Job") -> "Keys":
        """The terminal is told of them too."""
        config, keys = job.target.config, cls()
        env = {**os.environ, **config.service.env}
        options = named_values(config.deployment.options)
        named = [env[value] for name, value in options if value in env and is_secret(name.rpartition("_")[0], value)]
        given = [*named, *keys_in([to_builtins(config), job.target.command]), *exported_keys()]
        for each in (keys, *_terminals):
            each.add(given)
        return keys

    def add(self, keys: Iterable[str]) -> None:
        for key in {re.sub(f"^{SCHEME}", "", key.strip(), flags=re.IGNORECASE) for key in keys}:
            if len(key) < SHORTEST or PLACEHOLDER.fullmatch(key) or EVIDENCE.match(key):
                continue
            for spelling in _spellings(key):
                if len(key) < PIECE or len(spelling) < PIECE:
                    self._words.add(spelling)
                    continue
                self._spellings.add(spelling)
                self._pieces |= {spelling[at : at + PIECE] for at in range(len(spelling) - PIECE + 1)}
                self._starts |= {spelling[at : at + STRIDE] for at in range(len(spelling) - STRIDE + 1)}

    def hidden(self, value: Value) -> Value:
        """A text, or a struct with each of its texts, without the secrets."""
        shown: Any = value
        if isinstance(value, Struct):
            fields = asdict(value).items()
            shown = replace(value, **{name: self.hidden(each) for name, each in fields if name not in KEPT_FIELDS})
        elif isinstance(value, dict):
            shown = {self.hidden(name): self.hidden(each) for name, each in value.items()}
        elif isinstance(value, list | tuple):
            pairs = zip((None, *value), value, strict=False)
            shown = type(value)(NOT_SHOWN if _is_given_a_key(*pair) else self.hidden(pair[1]) for pair in pairs)
        elif type(value) is str:
            shown = _covered(shown, self._spans(shown), NOT_SHOWN)
        return shown  # type: ignore[no-any-return]

    @contextmanager
    def kept_out(self, evidence: Path | None = None) -> Iterator[None]:
        """Of the errors that are raised meanwhile, and of the files that are written to `evidence`."""
        try:
            yield
        except SetupError as error:
            if (shown := self.hidden((error.cause, error.remedy))) == (error.cause, error.remedy):
                raise
            raise type(error)(*shown) from None
        finally:
            for file in filter(Path.is_file, evidence.rglob("*") if evidence else ()):
                # With as many bytes, so that a packet capture still opens.
                text = file.read_bytes().decode("latin-1")
                if spans := self._spans(text, binary=True):
                    file.write_bytes(_covered(text, spans, None).encode("latin-1"))

    def _spans(self, text: str, binary: bool = False) -> list[tuple[int, int]]:
        # A match must not run on into the header of the next packet.
        searched = re.sub(r"[^\t-\r -~]", "\n", text) if binary else text
        found = [(each.start, each.end) for each in secrets_in(searched)]
        for word in filter(text.__contains__, self._words):
            found += [each.span() for each in re.finditer(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", text)]
        for start, end in _merged(self._pieces_in(text)):
            # A key may hold a word, such as the name of its project, that gives nothing away.
            part = text[start:end]
            if re.search(r"\d|[a-z][A-Z]", part) or any(each in part for each in self._spellings):
                found.append((start, end))
        return _merged(found)

    def _pieces_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Each piece covers one whole stride of the text, so only the strides are looked up."""
        for stride in range(0, len(text), STRIDE) if self._starts else ():
            if text[stride : stride + STRIDE] in self._starts:
                nearby = range(max(0, stride - STRIDE), stride + 1)
                yield from ((at, at + PIECE) for at in nearby if text[at : at + PIECE] in self._pieces)


def keys_in(settings: object) -> Iterator[str]:
    """The secrets in nested settings or in a command."""
    for name, value in named_values(settings):
        # One with no telling name, as after `-k`.
        is_bare = re.fullmatch(r"[\w+-]+=*", value) and looks_random(value, 20) and not DIGEST.fullmatch(value)
        if is_bare or is_secret(name, value):
            yield value
        yield from (value[start:end] for start, end, _ in secrets_in(value))


def exported_keys() -> Iterator[str]:
    """What this machine exports must not change a report, so a value that may be an ordinary word is left out."""
    for name, value in os.environ.items():
        keys = [value] if is_secret(name, value) else [value[start:end] for start, end, _ in secrets_in(value)]
        yield from (key for key in keys if len(key) >= 16 or (len(key) >= 8 and re.search(r"\d", key)))


@contextmanager
def kept_off_the_terminal(arguments: Iterable[str]) -> Iterator[None]:
    """Whatever prints meanwhile. A text that is wrapped or cut short first has to be hidden before that."""
    _terminals.append(keys := Keys([*keys_in(list(arguments)), *exported_keys()]))
    output, errors = (cast(TextIO, _Screened(stream, keys)) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(sys.stdout and output), redirect_stderr(sys.stderr and errors):
            yield
    finally:
        _terminals.remove(keys)


class _Screened:
    def __init__(self, stream: TextIO, keys: Keys) -> None:
        self._stream, self._keys = stream, keys

    def write(self, text: str) -> int:
        # A match must not run on into the codes that colour the text.
        self._stream.write("".join(map(self._keys.hidden, re.split(r"(\x1b\[[\d;?]*[A-Za-z])", text))))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _is_given_a_key(flag: object, word: object) -> bool:
    """In a command, even a key that is too short to be looked for elsewhere."""
    if not (isinstance(flag, str) and isinstance(word, str) and flag.startswith("--")):
        return False
    return any(each.start == len(flag) + 1 for each in secrets_in(f"{flag} {word}"))


def _covered(text: str, spans: list[tuple[int, int]], cover: str | None) -> str:
    """With no `cover`, by as many stars."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], cover or "*" * (end - start)]
        done = end
    return "".join(parts) + text[done:]


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _spellings(key: str) -> Iterator[str]:
    """As a client sends it, and as an attack gives it back."""
    data = key.encode(errors="replace")
    yield from (key, data.decode("latin-1"), quote(data, safe=""), unquote(key), repr(key)[1:-1])
    if len(key) >= PIECE:
        yield from (key[::-1], data.hex())
        # Base64 spells it in one of three ways, by what comes before it.
        yield from (base64.b64encode(data[skip:]).decode()[:-4] for skip in range(3))
