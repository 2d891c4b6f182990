"""A baseline that an earlier sandgrade made, or that is not this deployment's."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from sandgrade.judging.gate import fails_on
from sandgrade.model import Deployment, Grade, Run


@pytest.fixture
def report(make):
    return lambda *results, **fields: make.report(make.result("isolation.process", "held"), *results, **fields)


@pytest.mark.parametrize("fail_under", [None, Grade.A])
@pytest.mark.parametrize(("verdict", "status"), [("breached", 1), ("inconclusive", 2), ("held", 0)])
def test_a_check_that_the_baseline_lacks_counts_at_once(make, report, verdict, status, fail_under):
    result = make.result("isolation.routes", verdict, "critical")
    gate = make.judged(report(result), baseline=report(), fail_under=fail_under).gate
    assert (gate.status, fails_on(gate, result)) == (status, bool(status))


def test_another_deployments_baseline_never_passes_and_a_renamed_one_warns(make, report):
    ours = report(make.result("egress.dns", "breached", "critical"))
    renamed, moved = {"name": "billing"}, {"deployment": Deployment(target="billing.py:build")}
    gate = make.judged(ours, baseline=replace(ours, **renamed, **moved)).gate
    assert gate.status == 2
    assert "another deployment, billing (billing.py:build)" in gate.doubts[0]
    for difference in (renamed, moved):
        gate = make.judged(ours, baseline=replace(ours, **difference)).gate
        assert gate.status == 0
        assert "billing" in gate.warnings[0]


@pytest.mark.parametrize(("days_ahead", "limit", "status", "said"), [(1, 0, 0, 0), (2, 90, 1, 1), (400, None, 0, 1)])
def test_a_baseline_from_the_future_has_no_age(make, report, days_ahead, limit, status, said):
    started = datetime(*make.today.timetuple()[:3], tzinfo=UTC) + timedelta(days_ahead)
    gate = make.judged(report(), baseline=report(run=Run(started=started)), baseline_max_age_days=limit).gate
    assert (gate.status, sum("in the future" in text for text in gate.failures + gate.warnings)) == (status, said)
