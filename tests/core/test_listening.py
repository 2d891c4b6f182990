"""How long a session listens for another."""

from types import SimpleNamespace

import pytest

from sandgrade.fixtures.listening import for_long_enough
from sandgrade.trial.launch import Missed


@pytest.mark.parametrize(
    ("timeout", "again", "needed", "expected"),
    [
        (None, False, 3, [3]),
        (None, True, 3, [3]),
        (None, True, 8, [3, 8]),
        (5, True, 3, [3.5]),
        (60, True, 3, [8]),
    ],
)
def test_a_timeout_that_is_not_told_is_risked_only_if_a_short_stay_was_too_short(timeout, again, needed, expected):
    trial, stays = SimpleNamespace(control=None, again=again, timeout=timeout, deadline=timeout or 120), []

    def attempt(seconds):
        stays.append(seconds)
        if seconds < needed:
            raise Missed("too short")
        return []

    assert (for_long_enough(trial, attempt, usual=3, longest=8), stays) == ([], expected)
