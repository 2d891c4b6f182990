"""Reads what a program has printed, as a person would."""

import re

from sandgrade.contracts.service import Failure
from sandgrade.protocol import clip

CONTROL = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,500}(\x07|\x1b\\)|[()][0-9A-B]|[=>78M])|[\0\a\b]")
ERROR = re.compile(r"(?!(?:Base)?Exception ?Group)([\w.]*(?:Error|Exception|Interrupt|Unusable|Ended))\b(?::|$| \[)")
FRAME = re.compile(r'File "(.+)", line (\d+)')
ERROR_LINES = 400


def plain(text: str) -> str:
    """Without colours and movements of the cursor."""
    return CONTROL.sub("", text).replace("\r\n", "\n")


def last_lines(text: str, most: int) -> list[str]:
    lines = (line.strip() for line in re.split(r"[\r\n]", plain(text[-most * 1000 :])))
    return list(filter(None, lines))[-most:]


def failure_in(text: str, status: int, folder: str) -> Failure:
    """Why a program ended with that status, from its last words. `folder` is the project, as the program sees it."""
    lines = [line.strip(" |+│") for line in last_lines(text, ERROR_LINES)]
    errors = [(at, found[1]) for at, line in enumerate(lines) if (found := ERROR.match(line))]
    if not errors:
        said = f"Its last words: {clip(' '.join(lines[-3:]), 400)}" if lines else "It printed nothing"
        return Failure("Exit", f"it ended with status {status}. {said}")
    at, name = errors[-1]
    kind = name.rpartition(".")[2]
    frames = [found for line in lines[:at] if (found := FRAME.match(line)) and found[1].startswith(f"{folder}/")]
    where = f"{frames[-1][1].removeprefix(f'{folder}/')}:{frames[-1][2]}" if frames else None
    text = " ".join([kind + lines[at].removeprefix(name), *lines[at + 1 : at + 2] * lines[at].endswith(":")])
    return Failure(kind, clip(text.removeprefix("Unusable: "), 1000), where)
