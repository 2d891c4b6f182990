"""Refuses a key of very many parts before tomllib sees it, which takes memory by the square of their number."""

import re

from sandgrade.errors import SetupError

MOST_PARTS = 16
# Each closing mark is optional, so that an unclosed string is passed over once and not again from every quote in it.
STRING_OR_COMMENT = re.compile(
    "|".join(
        [
            r'"""(?:\\.|[^\\"]|"(?!""))*+"{0,5}',
            r"'''(?:[^']|'(?!''))*+'{0,5}",
            r'"(?:\\.|[^\\"\n])*+"?',
            r"'[^'\n]*+'?",
            r"#[^\n]*+",
        ]
    ),
    re.DOTALL,
)
DEEP_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MOST_PARTS}}}")


def refuse_deep_keys(text: str) -> None:
    bare = STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    if deep := DEEP_KEY.search(bare):
        line = bare.count("\n", 0, deep.start()) + 1
        raise SetupError(
            f"line {line} has a key of more than {MOST_PARTS} dotted parts.",
            "If the dots belong to one name or value, put it in quotes.",
        )
