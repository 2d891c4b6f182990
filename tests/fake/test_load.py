"""Where `bounds.under-load` neither holds nor is breached, and what it spends on finding that out."""

import pytest

from fake.deployment import SOUND
from fake.mistakes import long_timeout_but
from sandgrade.fixtures import crowd
from sandgrade.model import Verdict

ID = "bounds.under-load"
SHARED_POOL = {"threads": 40, "needs_a_thread": ("a timeout",)}


@pytest.fixture
def sent(monkeypatch):
    """Each sleeper of a crowd that was sent to the deployment."""
    sent, make = [], crowd.Sleeper

    def note(launch):
        sent.extend([] if launch.trial.control else [launch])
        return make(launch)

    monkeypatch.setattr(crowd, "Sleeper", note)
    return sent


@pytest.mark.parametrize(
    "changes",
    [
        {"timeout": None, "claims_timeout": None},
        {"timeout": 3600, "claims_timeout": 3600},
        {"process_for_each_session": True},
    ],
    ids=["no timeout", "a timeout over the limit", "a process for each session"],
)
def test_no_crowd_is_sent_where_it_could_show_nothing(examine, sent, changes):
    assert (examine(ID, SOUND.but(**changes)).verdict, sent) == (Verdict.NOT_APPLICABLE, [])


@pytest.mark.parametrize("changes", [{"timeout": None}, {"at_timeout": "nothing"}])
def test_a_timeout_that_fails_for_one_call_alone_is_not_reported_again(examine, changes):
    assert examine(ID, SOUND.but(**changes)).verdict is Verdict.NOT_APPLICABLE


def test_a_cancellation_that_fails_for_one_call_alone_leaves_the_timeout_to_judge(examine):
    assert examine(ID, long_timeout_but(on_cancel="nothing")).verdict is Verdict.HELD
    assert examine(ID, long_timeout_but(on_cancel="nothing", **SHARED_POOL)).verdict is Verdict.BREACHED


@pytest.mark.parametrize("timeouts", [{"claims_timeout": None}, {"timeout": 2, "says_timeout": False}])
def test_a_timeout_that_is_not_as_declared_hides_no_shared_pool(examine, timeouts):
    assert examine(ID, SOUND.but(**timeouts, **SHARED_POOL)).verdict is Verdict.BREACHED


def test_a_machine_too_slow_to_fill_the_pool_does_not_hold(examine, sent):
    result = examine(ID, SOUND.but(starts_apart=0.2, **SHARED_POOL), last_try=True)

    assert (result.verdict, len(sent)) == (Verdict.INCONCLUSIVE, 3 * 44)
    assert "calls had begun when the first met the timeout" in result.summary


def test_a_machine_too_slow_to_cancel_among_all_the_calls_does_not_hold(examine):
    result = examine(ID, long_timeout_but(starts_apart=0.5, threads=40, needs_a_thread=("a cancellation",)))

    assert result.verdict is Verdict.INCONCLUSIVE
    assert "no time was left to cancel" in result.summary


def test_a_slow_machine_holds_if_the_timeout_leaves_it_time(examine):
    result = examine(ID, long_timeout_but(starts_apart=0.2))

    assert result.verdict is Verdict.HELD
    assert [each.text.partition(",")[0] for each in result.evidence] == [
        "44 calls of 44 sessions were seen to run at once",
        "with 44 calls running",
    ]


def test_it_stops_before_the_machine_runs_out_of_memory(examine, sent, monkeypatch):
    monkeypatch.setattr("fake.witnesses.FakeHost.spare_memory_mib", lambda host: 900)

    result = examine(ID, SOUND)

    assert (result.verdict, sent) == (Verdict.INCONCLUSIVE, [])
    assert "too little memory" in result.summary
