"""Whether a report may become the baseline, and what that changes. All of it is pure."""

from sandgrade.errors import SetupError
from sandgrade.judging.baseline import UNDECIDED, Baseline, baseline_of, mismatch, stranger
from sandgrade.judging.findings import is_unkeyed
from sandgrade.judging.unkeyed import with_findings
from sandgrade.model import Report, Verdict
from sandgrade.text import count, some

START_AFRESH = "Give --baseline another file. To replace this one all the same, delete it first."


def require_acceptable(report: Report) -> None:
    if any(map(is_unkeyed, report.checks)):
        raise SetupError(
            "The report is from an earlier sandgrade, which did not list its findings.",
            "Run `sandgrade run` again, and accept that report.",
        )
    if undecided := [each.id for each in report.checks if each.standing == Verdict.INCONCLUSIVE or each.undecided]:
        raise SetupError(
            f"The report leaves {count(len(undecided), 'check')} undecided, so a breach may be missing from it: "
            f"{some(undecided)}.",
            "The report says what each one needs. Mend that, run again, and accept that report.",
        )
    if all(result.verdict in UNDECIDED for result in report.checks):
        raise SetupError("The report holds no decided check.", "Accept a run in which a check applies.")


def require_successor(report: Report, earlier: Baseline) -> None:
    """A baseline must not stop guarding something just because the last run was of something else, or of less."""
    if reason := (
        stranger(earlier, report.name, report.deployment.target) or mismatch(earlier, report.profile, report.venue)
    ):
        raise SetupError(reason, START_AFRESH)
    remedy = f"Accept a run that is as wide as the baseline's. {START_AFRESH}"
    if report.partial and not earlier.partial:
        raise SetupError("The report is partial, and the baseline that it would replace is not.", remedy)
    if report.partial and (left_out := sorted(earlier.verdicts.keys() - {result.id for result in report.checks})):
        raise SetupError(f"The report is partial, and leaves out checks of the baseline: {some(left_out)}.", remedy)


def differences(report: Report, accepted: Baseline | Report | None) -> dict[str, list[str]]:
    """What accepting the report changes, as lines under each heading."""
    new = baseline_of(report)
    old = accepted and baseline_of(with_findings(accepted, report) if isinstance(accepted, Report) else accepted)
    before, after = (_entries(old) if old else {}), _entries(new)
    found, verdicts = new.findings, new.verdicts
    guarded = [check for check, verdict in (old.verdicts if old else {}).items() if verdict not in UNDECIDED]
    return {
        "Newly accepted": [f"{key} ({terms})" for key, terms in after.items() if before.get(key) != terms],
        "Dropped, so the gate fails if one comes back": [key for key in before if key not in found],
        "No longer guarded, since this run did not decide them": [
            check for check in guarded if verdicts.get(check) in UNDECIDED
        ],
    }


def _entries(baseline: Baseline) -> dict[str, str]:
    return {key: f"{severity}{', waived' * (key in baseline.waived)}" for key, severity in baseline.findings.items()}
