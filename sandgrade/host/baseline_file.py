"""The baseline, to and from disk."""

from itertools import groupby
from pathlib import Path

import msgspec

from sandgrade.errors import SetupError
from sandgrade.host.report_file import json_text, read_json, report_from, within_limit
from sandgrade.host.reporting import without_secrets
from sandgrade.judging.baseline import Baseline
from sandgrade.model import Report

REMEDY = "Give the file that `sandgrade accept` wrote, or a report.json."


def read_baseline(path: Path) -> Baseline | Report:
    document = read_json(path, "baseline", REMEDY)
    if not (isinstance(document, dict) and "baseline_format" in document):
        return without_secrets(report_from(document, path))
    if document["baseline_format"] != 1:
        raise SetupError(
            f"{path} has baseline format {document['baseline_format']!r}, and this sandgrade reads format 1.",
            "Use the version of sandgrade that wrote it, or accept a new baseline.",
        )
    try:
        return msgspec.convert(document, Baseline)
    except msgspec.ValidationError as error:
        raise SetupError(f"{path} is not a valid baseline: {error}.", REMEDY) from error


def baseline_json(baseline: Baseline) -> str:
    """A line for each finding. The checks that have none take a line for each layer, which keeps the file short."""
    document = msgspec.to_builtins(baseline)
    lists = []
    for verdict, checks in document.pop("checks").items():
        layers = groupby(checks, lambda check: check.partition(".")[0])
        lines = ",\n".join("      " + ", ".join(json_text(check).strip() for check in layer) for _, layer in layers)
        lists.append(f'\n    "{verdict}": [\n{lines}\n    ]')
    opening = json_text(document).removesuffix("\n}\n")
    return within_limit(f'{opening},\n  "checks": {{{",".join(lists)}\n  }}\n}}\n', "baseline")
