"""report.json, to and from disk."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from sandgrade.errors import SetupError
from sandgrade.model import REPORT_FORMAT, Report
from sandgrade.system.user_files import read_text

SIZE_LIMITS_MIB = {"report": 64, "baseline": 64, "comparison": 256}
"""They hold for writing as for reading, so that whatever is written can be read back."""
REMEDY = "Give the report.json that `sandgrade run` wrote."


def read_report(path: Path) -> Report:
    """`path` is the file, or the folder that holds it."""
    if path.is_dir():
        path /= "report.json"
    return report_from(read_json(path, "report", REMEDY), path)


def read_json(path: Path, kind: str, remedy: str, limit_of: str | None = None) -> object:
    """By the library that wrote it, since a stricter one refuses an infinite option or a file name that is no UTF-8."""
    try:
        return json.loads(read_text(path, kind, SIZE_LIMITS_MIB[limit_of or kind]))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not a sandgrade {kind}: its JSON is malformed ({error}).", remedy) from error


def report_from(document: object, path: Path) -> Report:
    if not isinstance(document, dict) or "format" not in document:
        raise SetupError(f"{path} is not a sandgrade report: it has no `format`.", REMEDY)
    if document["format"] != REPORT_FORMAT:
        raise SetupError(
            f"{path} has report format {document['format']!r}, and this sandgrade reads format {REPORT_FORMAT}.",
            "Use the version of sandgrade that wrote it, or grade the deployment again.",
        )
    try:
        report = msgspec.convert(document, Report)
    except msgspec.ValidationError as error:
        raise SetupError(f"{path} is not a valid report: {error}.", REMEDY) from error
    if repeated := [check for check, times in Counter(result.id for result in report.checks).items() if times > 1]:
        raise SetupError(f"{path} is not a valid report: it lists {repeated[0]} more than once.", REMEDY)
    return report


def report_json(report: Report) -> str:
    return within_limit(json_text(msgspec.to_builtins(report)), "report")


def within_limit(text: str, kind: str) -> str:
    require_room(len(text), kind)
    return text


def require_room(size: int, kind: str) -> None:
    if size > (limit := SIZE_LIMITS_MIB[kind]) * 2**20:
        raise SetupError(
            f"The {kind} would be larger than {limit} MiB, the limit for one, and could not be read back.",
            "Take fewer targets or checks at a time.",
        )


def json_text(document: object) -> str:
    """Spelt so that printing the file sends no control character to a terminal, and no command to a CI runner."""
    return json.dumps(document, indent=2).replace("##", r"\u0023\u0023") + "\n"
