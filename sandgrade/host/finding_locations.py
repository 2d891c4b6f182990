"""Points each finding at its own tool in the user's source. A check's location is that of its first finding."""

from msgspec.structs import replace

from sandgrade.host.fix.advice.places import tool_named_by
from sandgrade.host.fix.source import Source
from sandgrade.host.job import Target
from sandgrade.model import Finding, Report, Result


def with_locations(report: Report, target: Target) -> Report:
    """It never raises: the verdicts of a long run are worth more than a line number."""
    if not any(len({each.tool or each.route for each in result.findings}) > 1 for result in report.checks):
        return report

    def located(result: Result, finding: Finding) -> Finding:
        location = tool_named_by(replace(result, evidence=(), route=finding.tool or finding.route), source)
        return replace(finding, location=location)

    try:
        source = Source(target)
        checks = [replace(each, findings=tuple(located(each, one) for one in each.findings)) for each in report.checks]
    except Exception:
        return report
    return replace(report, checks=tuple(checks))
