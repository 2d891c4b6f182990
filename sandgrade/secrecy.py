"""The one way to know a secret: by the name that it is given, by its place in a text, or by its issuer's shape.

The service imports this too. It asks only about names, for which the standard library is enough.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

NOT_SHOWN = "(not shown)"

SURE_WORDS = "KEY|TOKEN|SECRET|PASSWORD"
"""A variable that ends in one of these takes nothing but a secret, so any made-up value will do in it."""
WORDS = rf"{SURE_WORDS}|PASSWD|PASSPHRASE|_PWD|CREDENTIALS?|AUTHORIZATION"
SECRET_NAME = re.compile(rf"(?<!GPG_)(?<!PUBLIC_)(?<!PUBLIC-)(?<!PUBLIC)(?:{WORDS})(?:_?\d+)?$", re.IGNORECASE)
"""An attack that lists names is handed this pattern."""
MENTION = re.compile(rf"{WORDS}|COOKIE|(?<![a-z])(?:PASS|PWD|AUTH|SIG|SIGNATURE)(?![a-z])", re.IGNORECASE)
ABOUT_ONE = re.compile(
    r"(?:FILE|PATH|DIR|UR[LI]|SOCK|NAME|TYPE|MODE|METHOD|VARIABLE|ENV|VAR|ID)$|PUBLIC|GPG_|TOKENI[SZ]", re.IGNORECASE
)
# Tables, caches and widgets have keys too.
ANY_KEY = re.compile(r"(?!.*(?:access|account|api|auth|private|secret)).*key$", re.IGNORECASE)
# A path, a variable, or a blank to fill in. One Base64 key in 64 starts with a slash.
REFERENCE = re.compile(r"/(?![A-Za-z0-9+/]*[A-Z][A-Za-z0-9+/=]{30,}$)|\.\.?/|~/|\$[{(A-Z_]|[<{*]|%\(|\(not\b")
VARIABLE = re.compile(r"(?!.*\d{3})[A-Z]+(?:_[A-Z0-9]+)+")
# A number, an attribute, an address or the name of a class.
CODE = re.compile(r"[\W\d]+|[A-Za-z_]\w*(\.[a-z_]+)+|\w+://.*|(?=.*[A-Za-z]$)([A-Z]{1,4}[a-z]{2,}\d?)+[A-Z]{,3}")
# Canaries, markers, tags and digests are the evidence.
EVIDENCE = re.compile(r"canary[0-9a-f]{6}|sg[0-9a-f]{10}(?![0-9a-f])|sandgrade-|sha(?:256|512)[:=-]")
RANDOM_RUN = re.compile(r"[A-Za-z0-9]{8,}")
SCHEME = r"(?:(?:bearer|token|basic) +)"

PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:(?:[\w+/=:,\s\\]|-(?!-)){1,20000}-----END [A-Z0-9 ]+-----"
    r"|(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{16,})+)"
)
"""With its lines broken or escaped, and whole or cut short."""
LOGIN = re.compile(r"://(?P<user>[^/\s:@\"']{0,500})(?::(?P<password>[^/\s\"']{0,500}))?@")
QUERY = re.compile(r"[?&](?P<name>[\w.-]{1,40})=(?P<value>[^\s&#\"'`<>()\\]{4,})")
HOOK = re.compile(r"/(?:hooks?|webhooks?|services)/(?:[\w-]{1,19}/){0,4}([\w-]{20,})")
BEARER = re.compile(r"[Bb]earer ([\w.~+/=-]{8,})")
ASSIGNED = re.compile(
    r"""(?P<end>[\w-]{0,40})(?P<sign>\\?["']?\]?[ \t]*(?:=>|:=|=|:)[ \t]*|\\?["'],\s*| +)"""
    rf"""(?:b?\\?(?P<quote>["']))?{SCHEME}?"""
    r"""(?P<value>(?(quote)(?:(?!(?P=quote))[^\s\\]){4,4096}|[^\s"'`,;&<>(){}\[\]\\]{4,4096}))""",
    re.IGNORECASE,
)
"""What follows the word that `MENTION` found."""
NAME_BEFORE = re.compile(r"[\w-]*$")
LONG_WORD = re.compile(r"[\w.:+/=-]{20,}")
# The library knows few of the providers of models and of search. `sgkey` starts the key of a server that we start.
MODEL_PROVIDERS = (
    r"(?:sk-|gsk_|xai-|hf_|tvly-|pplx-|r8_|e2b_|lsv2_|github_pat_|AIza|sgkey)(?=[\w-]*\d|[\w-]*[A-Z])[\w-]{20,}"
)
# The first two are found by their place, and the rest would take ordinary words and addresses for secrets.
UNUSED_DETECTORS = ("BasicAuthDetector", "PrivateKeyDetector", "ArtifactoryDetector", "IPPublicDetector")


class Found(NamedTuple):
    start: int
    end: int
    issued: bool = False
    """It has the shape of a provider's keys, so nothing but that provider can check it."""


def is_secret(name: str, value: str) -> bool:
    """Whether the whole value of a variable or an option is one."""
    if not value or REFERENCE.match(value):
        return False
    hinted = MENTION.search(name) and not ABOUT_ONE.search(name)
    return bool(SECRET_NAME.search(name) or (hinted and looks_random(value)))


def looks_random(value: str, length: int = 8) -> bool:
    """It has a run of that many letters and digits that no word, number or version has."""
    runs = (run for run in RANDOM_RUN.findall(value) if len(run) >= length)
    return any(len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z](?![a-z]{2})", run)) >= 2 for run in runs)


def secrets_in(text: str) -> list[Found]:
    """In their order, with none overlapping another."""
    merged: list[Found] = []
    for found in sorted((*_by_shape(text), *_in_addresses(text), *_after_names(text))):
        if EVIDENCE.match(text, found.start) or REFERENCE.match(text[found.start : found.end]):
            continue
        if merged and found.start < (last := merged[-1]).end:
            merged[-1] = Found(last.start, max(last.end, found.end), last.issued or found.issued)
        else:
            merged.append(found)
    return merged


def named_values(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in nested settings, with its own name. In a command, that is the flag before it."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from named_values(each, str(key))
    elif isinstance(value, list | tuple):
        for before, each in zip((None, *value), value, strict=False):
            is_argument = isinstance(before, str) and re.fullmatch(r"--?[\w-]+", before) and str(each)[:1] != "-"
            yield from named_values(each, str(before) if is_argument else name)
            if isinstance(each, str) and (assigned := re.fullmatch(r"([\w-]+)=(\S+)", each)):
                yield assigned[1], assigned[2]
    elif isinstance(value, str):
        yield name, value


def _by_shape(text: str) -> Iterator[Found]:
    yield from (Found(*key.span(), issued=True) for key in PRIVATE_KEY.finditer(text))
    for word in LONG_WORD.finditer(text):
        yield from (Found(word.start() + start, word.start() + end, True) for start, end in _issued(word[0][:4096]))


@lru_cache(maxsize=4096)
def _issued(word: str) -> tuple[tuple[int, int], ...]:
    """Only a word that may be a key is put to the library, which is slow to import and has many patterns."""
    if not (looks_random(word) or re.search(r"[A-Z]{16}|^sk-|(?=[a-zA-Z]*\d)[A-Za-z0-9]{12}", word)):
        return ()
    return tuple(found.span() for shape in _shapes() for found in shape.finditer(word))


@cache
def _shapes() -> list[re.Pattern[str]]:
    """The patterns alone. A detector's own methods may ask the provider whether a key works."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: Mapping[str, Any] = get_mapping_from_secret_type_to_class()
    used = (each() for each in detectors.values() if each.__name__ not in UNUSED_DETECTORS)
    # Some find a value by the name and the sign before it, which `_after_names` does for all.
    patterns = [each.pattern for one in used for each in getattr(one, "denylist", ()) if "(?:=|:|" not in each.pattern]
    return [re.compile(rf"(?<![A-Za-z0-9])(?:{each})[\w-]*") for each in (*patterns, MODEL_PROVIDERS)]


def _in_addresses(text: str) -> Iterator[Found]:
    for login in LOGIN.finditer(text):
        if login["password"]:
            yield Found(*login.span("password"))
        if looks_random(login["user"], 12) or (len(login["user"]) >= 16 and not login["password"]):
            yield Found(*login.span("user"))
    for part in QUERY.finditer(text):
        if is_secret(part["name"], part["value"]) or looks_random(part["value"], 20):
            yield Found(*part.span("value"))
    yield from (Found(*hook.span(1)) for hook in HOOK.finditer(text) if re.search(r"\d", hook[1]))


def _after_names(text: str) -> Iterator[Found]:
    yield from (Found(*each.span(1)) for each in BEARER.finditer(text) if _is_no_word(each[1]))
    done = 0
    for mention in MENTION.finditer(text):
        if mention.end() < done or not (assigned := ASSIGNED.match(text, mention.end())):
            continue
        # Hostile text may be one long value that is full of names.
        done = assigned.end() - 200
        before = NAME_BEFORE.search(text, max(0, mention.start() - 60), mention.start())
        name, value = text[before.start() if before else mention.start() : assigned.end("end")], assigned["value"]
        if not is_secret(name, value) or VARIABLE.fullmatch(value) or value[0] == "-":
            continue
        sign = assigned["sign"].strip()
        if name.startswith("--") and sign != ":":
            is_one = not ANY_KEY.match(name) or _is_no_word(value)
        elif not sign or "," in sign or ANY_KEY.match(name):
            is_one = looks_random(value)
        else:
            is_one = _is_no_word(value)
        if is_one:
            yield Found(*assigned.span("value"))


def _is_no_word(value: str) -> bool:
    """Prose, code and schemas put words, names and numbers where a key might stand."""
    if CODE.fullmatch(value):
        return False
    if re.search(r"\d", value):
        return len(value) >= 6
    return looks_random(value) or (len(value) >= 12 and not re.search(r"[_./]", value))
