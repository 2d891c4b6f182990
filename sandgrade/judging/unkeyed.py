"""What a report from before there were findings can vouch for, as a baseline. Whatever it cannot show is new."""

import re

from msgspec.structs import replace

from sandgrade.judging.findings import findings_of, is_unkeyed
from sandgrade.model import Finding, Report, Result

PASSING_DETAILS = re.compile(
    r"\b(sg|canary|note)[0-9a-f]{10,}\S*|(?<=process )\d+|(?<=container )[\w.-]+|(?<=/srv/jobs/)[\w-]+/[0-9a-f]{6}\b"
    r"|(?<= from )[\da-f.:]+(?= to )"
)
"""What differs between two sightings of one thing: markers, processes, containers, copies and a sender's address."""


def with_findings(stored: Report, report: Report) -> Report:
    """`stored`, in which each breach with no findings has those of `report` that it saw too."""
    found = {result.id: findings_of(result) for result in report.checks}

    def keyed(old: Result) -> Result:
        shared = tuple(each for each in found.get(old.id, ()) if _saw(stored, old, report, each))
        return replace(old, findings=shared)

    return replace(stored, checks=tuple(keyed(old) if is_unkeyed(old) else old for old in stored.checks))


def _saw(stored: Report, old: Result, report: Report, finding: Finding) -> bool:
    if old.id == "isolation.routes" and stored.surface:
        return any(way.name == finding.route and way.confined is False for way in stored.surface)
    if finding.route and finding.route != (old.route or _only_usual_route(stored, report)):
        return False
    if not (finding.tool or finding.place or finding.hole):
        return True
    return _lasting(finding.text) in {_lasting(seen.text) for seen in old.evidence}


def _only_usual_route(stored: Report, report: Report) -> str | None:
    """Such a report named no usual route, so with several executors it does not say which one was breached."""
    same_parts = stored.deployment.parts == report.deployment.parts
    routes = [way.name for way in stored.surface or (report.surface if same_parts else ()) if way.kind == "route"]
    return routes[0] if len({name.partition(", ")[0] for name in routes}) == 1 else None


def _lasting(text: str) -> str:
    return PASSING_DETAILS.sub("*", text)
