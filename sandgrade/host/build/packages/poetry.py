"""Poetry's tables, in the terms that uv takes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poetry.core.constraints.version import Version, VersionRange, VersionUnion
from poetry.core.factory import Factory

Table = dict[str, Any]


def requirement(name: str, entry: Table, folder: Path) -> tuple[str, Table | None]:
    """Its line, and its source if it names an index."""
    dependency = Factory.create_dependency(name, entry, root_dir=folder)
    marker = "" if dependency.marker.is_any() else str(dependency.marker)
    line = dependency.to_pep_508()
    if isinstance(allowed := dependency.constraint, VersionUnion):
        # A requirement has no "or". It gets the whole span, less each series that lies in a gap.
        lowest, highest = allowed.ranges[0], allowed.ranges[-1]
        span = VersionRange(lowest.min, highest.max, lowest.include_min, highest.include_max)
        bounds = [] if span.is_any() else [str(span)]
        clauses = ",".join([*bounds, *_gaps(allowed, span)])
        line = f"{dependency.complete_name} ({clauses}) ; {marker}".removesuffix(" ; ")
    index = entry.get("source", "pypi")
    source = None if index.lower() == "pypi" else {"index": index} | ({"marker": marker} if marker else {})
    return "-e " * bool(entry.get("develop")) + line, source


def _gaps(allowed: VersionUnion, span: VersionRange, prefix: str = "") -> Iterator[str]:
    # A gap such as 1.3 to 2 has no last series, so a hundred more are named.
    for number in range(100 + max(map(int, re.findall(r"\b\d{1,4}\b", f"{allowed} 0")))):
        first, following = (Version.parse(f"{prefix}{each}") for each in (number, number + 1))
        series = VersionRange(first, following.first_devrelease(), include_min=True).intersect(span)
        if series.is_empty() or allowed.allows_all(series):
            continue
        if not allowed.allows_any(series):
            yield f"!={prefix}{number}.*"
        elif prefix.count(".") < 2:
            yield from _gaps(allowed, span, f"{prefix}{number}.")
        elif not allowed.allows(first):
            yield f"!={first}"
