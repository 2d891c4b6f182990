"""report.json, to and from disk."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from sandgrade.errors import SetupError
from sandgrade.model import REPORT_FORMAT, Report
from sandgrade.system.user_files import read_text

SIZE_LIMIT_MIB = 64
REMEDY = "Give the report.json that `sandgrade run` wrote."


def read_report(path: Path) -> Report:
    """`path` is the file, or the folder that holds it."""
    if path.is_dir():
        path /= "report.json"
    try:
        document = msgspec.json.decode(read_text(path, "report", SIZE_LIMIT_MIB))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not a sandgrade report: {error}.", REMEDY) from error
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
    return json_text(msgspec.to_builtins(report))


def json_text(document: object) -> str:
    """Spelt so that printing the file sends no control character to a terminal, and no command to a CI runner."""
    return json.dumps(document, indent=2).replace("##", r"\u0023\u0023") + "\n"
