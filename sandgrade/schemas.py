"""The JSON Schemas of the report and the config. `python -m sandgrade.schemas docs` writes them."""

import sys
from pathlib import Path

import msgspec

from sandgrade.config import Config
from sandgrade.host.report_file import json_text
from sandgrade.model import Report

DIALECT = "https://json-schema.org/draft/2020-12/schema"
SUBJECTS = {"report.schema.json": Report, "config.schema.json": Config}


def schemas() -> dict[str, str]:
    """Each schema's text, by file name."""
    return {name: json_text({"$schema": DIALECT} | msgspec.json.schema(struct)) for name, struct in SUBJECTS.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
