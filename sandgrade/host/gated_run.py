"""One run from start to end: settle the policy, grade, judge, and write the reports."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from sandgrade.catalogue import catalogue
from sandgrade.errors import SetupError
from sandgrade.host import output
from sandgrade.host.job import Job, Progress
from sandgrade.host.own_checks import contents_of
from sandgrade.host.report_file import read_report
from sandgrade.judging import baseline
from sandgrade.judging.gate import Policy, judge, unknown_waivers
from sandgrade.model import Grade, Report
from sandgrade.system.janitor import temporary_folder


def policy_for(
    job: Job,
    out: Path,
    *,
    fail_under: str | None = None,
    baseline_file: Path | None = None,
    baseline_max_age_days: int | None = None,
) -> Policy:
    """The config's policy with the command line's on top. What is wrong with it is refused before the run."""
    config = job.target.config
    if baseline_max_age_days is not None and baseline_file is None:
        raise SetupError("A maximum age was given, but no baseline.", "Give the baseline too.")
    pass_mark = fail_under or config.fail_under
    return Policy(
        fail_under=Grade(pass_mark) if pass_mark else None,
        required_layers=config.required_layers,
        waivers=config.waivers,
        known_checks=_waivable_checks(job) if config.waivers else frozenset(),
        baseline=_read_baseline(baseline_file, job, out) if baseline_file else None,
        baseline_max_age_days=baseline_max_age_days,
    )


def grade_and_judge(
    job: Job, policy: Policy, out: Path, progress: Progress, amend: Callable[[Report], Report] = lambda report: report
) -> Report:
    output.require_writable(out)
    from sandgrade.host.runner import grade  # Slow to import, and bad input should be refused at once.

    with temporary_folder("sandgrade-evidence-") as folder:
        evidence = Path(folder, output.EVIDENCE)
        evidence.mkdir()
        report = judge(amend(grade(job, evidence, progress)), policy, datetime.now(UTC).date())
        output.write_report(report, out, output.gathered_evidence(evidence))
    return report


def _waivable_checks(job: Job) -> frozenset[str]:
    config, root = job.target.config, job.target.root or Path()
    own = (check for file in config.checks for check in contents_of(root / file).ids)
    known = frozenset((*(check.id for check in catalogue()), *own))
    # A team's own check may compute its id, and then only the run can tell.
    if not config.checks and (unknown := unknown_waivers(config.waivers, known)):
        raise SetupError(unknown[0], "A waiver names one check, by its id. `sandgrade checks` lists them.")
    return known


def _read_baseline(file: Path, job: Job, out: Path) -> Report:
    accepted = read_report(file)
    if file.resolve() in (out.resolve(), out.resolve() / output.REPORT):
        raise SetupError(
            f"This run would overwrite its own baseline, {file}, and the next one would accept any regression.",
            f"Copy it first: cp {out / output.REPORT} sandgrade-baseline.json",
        )
    if reason := baseline.mismatch(accepted, job.profile, "live" if job.live else "range"):
        raise SetupError(reason, "Run it the way that the baseline was run, or accept a new baseline.")
    return accepted
