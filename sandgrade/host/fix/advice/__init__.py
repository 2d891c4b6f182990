"""Points each finding at the user's file and line, and words its advice for the library that was graded."""

from msgspec.structs import replace

from sandgrade.host.fix.advice.autogen import AutoGenAdviser
from sandgrade.host.fix.advice.other_libraries import in_neutral_words
from sandgrade.host.fix.advice.places import tool_named_by, what_runs_code
from sandgrade.host.fix.source import Source
from sandgrade.host.job import Target
from sandgrade.model import Report, Result, Verdict

FINDINGS = (Verdict.BREACHED, Verdict.WAIVED)


def with_advice(report: Report, target: Target) -> Report:
    """It never raises: the verdicts of a long run are worth more than better advice on them."""
    if not any(result.verdict in FINDINGS for result in report.checks):
        return report
    try:
        source = Source(target)
        adviser = AutoGenAdviser(source, report.deployment, target.config.limits)
        usual_place = what_runs_code(source, report.deployment) or target.location

        def advised(result: Result) -> Result:
            # What a tool of the user's own does, no change to the executor mends.
            tool = tool_named_by(result, source)
            location = result.location or tool or adviser.location(result) or usual_place
            on_autogen = adviser.on_the_team(result) or (None if tool else adviser.on_the_executor(result))
            fix = on_autogen or in_neutral_words(result, target.config.deployment)
            return replace(result, location=location, fix=fix)

        return replace(report, checks=tuple(advised(r) if r.verdict in FINDINGS else r for r in report.checks))
    except Exception:
        return report
