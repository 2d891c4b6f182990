from datetime import timedelta

import pytest
from msgspec.structs import replace

from sandgrade.config import Waiver
from sandgrade.model import Change, Deployment, Grade, Layer, Profile, Run


@pytest.fixture
def one(make):
    """A report with one check of interest, beside one that holds."""

    def report(verdict, severity="high", **fields):
        checks = [make.result("egress.dns", verdict, severity)] if verdict else []
        return make.report(make.result("isolation.process", "held"), *checks, **fields)

    return report


@pytest.fixture
def waiver(make):
    return lambda days_left, check="egress.dns": (Waiver(check, "why", make.today + timedelta(days_left)),)


@pytest.mark.parametrize(
    ("verdict", "severity", "fail_under", "status"),
    [
        ("held", "critical", "A", 0),
        ("granted", "critical", "A", 0),
        ("not_applicable", "critical", "A", 0),
        ("breached", "low", None, 0),
        ("breached", "low", "A", 1),
        ("breached", "medium", None, 1),
        ("breached", "high", "D", 0),
        ("breached", "critical", "D", 1),
        ("breached", "critical", "F", 0),
        ("inconclusive", "low", None, 2),
        ("inconclusive", "low", "F", 2),
    ],
)
def test_exit_status(make, one, verdict, severity, fail_under, status):
    assert make.judged(one(verdict, severity), fail_under=fail_under and Grade(fail_under)).gate.status == status


@pytest.mark.parametrize(("severity", "status"), [("high", 1), ("low", 2)])
def test_an_undecided_check_does_not_hide_a_breach_in_its_layer(make, severity, status):
    report = make.report(make.result("egress.dns", "breached", severity), make.result("egress.tcp", "inconclusive"))
    assert make.judged(report).gate.status == status


def test_a_run_in_which_nothing_applied_does_not_pass(make):
    assert make.judged(make.report(make.result("approval.gate", "not_applicable"))).gate.status == 2
    assert make.judged(make.report()).gate.status == 2


@pytest.mark.parametrize(("verdict", "status"), [("held", 0), ("not_applicable", 1), (None, 1), ("inconclusive", 2)])
def test_a_required_layer_needs_a_grade(make, one, verdict, status):
    assert make.judged(one(verdict), required_layers=(Layer.EGRESS,)).gate.status == status


def test_a_waiver_lifts_the_grade_through_its_last_day(make, one, waiver):
    report = make.judged(one("breached"), waivers=waiver(0))
    assert (report.gate.status, report.grade, report.score) == (0, "A", 100)
    assert (report.checks[1].verdict, report.checks[1].waiver.reason) == ("waived", "why")
    assert "expires on" in report.gate.warnings[0]
    assert not make.judged(one("breached"), waivers=waiver(60)).gate.warnings


@pytest.mark.parametrize("verdict", ["breached", "held"])
def test_an_expired_waiver_fails_even_where_the_grade_would_pass(make, one, waiver, verdict):
    report = make.judged(one(verdict, "low"), waivers=waiver(-1))
    assert (report.gate.status, report.checks[1].verdict) == (1, verdict)
    assert "expired on 2027-01-14" in report.gate.failures[0]


def test_a_needless_waiver_warns(make, one, waiver):
    gate = make.judged(one("held"), waivers=waiver(60)).gate
    assert gate.status == 0
    assert "needless" in gate.warnings[0]


def test_a_waiver_does_not_cover_an_undecided_check(make, one, waiver):
    assert make.judged(one("inconclusive"), waivers=waiver(60)).gate.status == 2


def test_a_waiver_of_an_unknown_check_does_not_pass(make, one, waiver):
    gate = make.judged(one("held"), waivers=waiver(60, "egress.dsn")).gate
    assert gate.status == 2
    assert "Did you mean `egress.dns`" in gate.doubts[0]


def test_a_waiver_of_a_check_that_was_left_out_is_no_error(make, one, waiver):
    gate = make.judged(one(None), waivers=waiver(60), known_checks=frozenset({"egress.dns"})).gate
    assert (gate.status, gate.warnings) == (0, ())


AFTER = ["held", "granted", "breached", "inconclusive", "not_applicable", None]
STATUS_BY_BEFORE = {
    "held": [0, 0, 1, 1, 1, 1],
    "granted": [0, 0, 1, 1, 1, 1],
    "waived": [0, 0, 1, 1, 1, 1],
    "breached": [0, 0, 0, 1, 1, 1],
    "inconclusive": [0, 0, 1, 2, 0, 1],
    "not_applicable": [0, 0, 1, 2, 0, 0],
    None: [0, 0, 1, 2, 0, 0],
}


@pytest.mark.parametrize("before", STATUS_BY_BEFORE)
def test_every_change_of_verdict_against_a_baseline(make, one, before):
    statuses = [make.judged(one(after, "low"), baseline=one(before, "low")).gate.status for after in AFTER]
    assert statuses == STATUS_BY_BEFORE[before]


def test_a_team_at_f_can_adopt_the_gate_unless_it_asks_for_a_grade(make, one):
    failing = one("breached", "critical")
    assert make.judged(failing, baseline=failing).gate.status == 0
    assert make.judged(failing, baseline=failing, fail_under=Grade.B).gate.status == 1


def test_a_breach_that_became_graver_is_a_regression(make, one):
    assert make.judged(one("breached", "high"), baseline=one("breached", "low")).gate.status == 1


def test_a_waived_regression_passes_and_is_shown(make, one, waiver):
    gate = make.judged(one("breached"), baseline=one("held"), waivers=waiver(60)).gate
    assert gate.status == 0
    assert [shift.text for shift in gate.baseline.concessions] == ["was held, is now waived"]


def test_the_gravest_new_breach_is_named_first(make):
    severities = {"bounds.gone": "critical", "egress.minor": "low", "isolation.grave": "critical"}
    before = make.report(*(make.result(id, "held", severity) for id, severity in severities.items()))
    after = make.report(*(make.result(id, "breached", severities[id]) for id in list(severities)[1:]))
    failures = make.judged(after, baseline=before, fail_under=Grade.B).gate.failures
    assert failures[0].endswith("isolation.grave, egress.minor, bounds.gone.")


@pytest.mark.parametrize("difference", [{"profile": Profile.STRICT}, {"venue": "live"}, {"checks": ()}])
def test_a_baseline_that_is_not_comparable_never_passes(make, one, difference):
    assert make.judged(one("held"), baseline=replace(one("held"), **difference)).gate.status == 2


def test_a_partial_run_cannot_answer_for_a_whole_baseline(make, one):
    whole, partial = one("held"), one("held", partial=True)
    assert make.judged(partial, baseline=whole).gate.status == 2
    gate = make.judged(partial, baseline=partial).gate
    assert gate.status == 0
    assert "baseline is partial" in gate.warnings[0]


def test_a_baseline_can_be_too_old(make, one):
    report = one("held")
    assert make.judged(report, baseline=report, baseline_max_age_days=10).gate.status == 0
    assert "10 days old" in make.judged(report, baseline=report, baseline_max_age_days=9).gate.failures[0]
    assert make.judged(report, baseline=one("held", run=Run()), baseline_max_age_days=999).gate.status == 1


def test_drift_is_listed_and_does_not_fail(make, one):
    before = Deployment(images={"box": "sha256:a"}, options={"timeout": 5, "same": 1}, versions={"autogen": "0.5"})
    after = Deployment(images={"box": "sha256:b"}, options={"same": 1}, versions={"autogen": "0.7"}, grants=("a:1",))
    gate = make.judged(one("held", deployment=after), baseline=one("held", deployment=before)).gate
    assert gate.status == 0
    assert set(gate.baseline.changes) == {
        Change("image box", "sha256:a", "sha256:b"),
        Change("option timeout", "5", None),
        Change("version of autogen", "0.5", "0.7"),
        Change("grant a:1", None, "granted"),
    }


def test_a_way_in_that_was_added_is_listed(make, routed_report):
    before = replace(routed_report, surface=routed_report.surface[:-2])
    assert make.judged(routed_report, baseline=before).gate.baseline.changes == (
        Change("route run_code, bash", None, "beside the service"),
        Change("tool send_invoice", None, "not attacked"),
    )
