import threading

import pytest
from hypothesis import strategies

from sandgrade.errors import Inconclusive
from sandgrade.fixtures.drawing import drawn, smallest_failure
from sandgrade.fixtures.overlapping import at_once
from sandgrade.trial.ledger import Ledger


class Part(Ledger):
    closed = False

    def another(self):
        other = Part(None)
        other.proofs, other.attacks, other.doubts = self.proofs, self.attacks, self.doubts
        return other

    def close(self):
        self.closed = True


def test_one_parts_warm_up_does_not_cancel_what_another_owes():
    outer, meeting = Part(None), threading.Barrier(2, timeout=60)

    def warms_up(trial):
        with trial.aside():
            meeting.wait()
            meeting.wait()
        return trial

    def attacks_in_vain(trial):
        meeting.wait()
        trial.expect("the attack")
        trial.granted.append("a file")
        meeting.wait()
        raise Inconclusive("the call was lost")

    warm, lost = at_once(outer, [warms_up, attacks_in_vain])

    assert warm.result().closed
    assert str(lost.exception()) == "the call was lost"
    assert outer.granted == ["a file"]
    with pytest.raises(Inconclusive, match="nothing showed that the attack took place"):
        outer.raise_if_in_doubt()


@pytest.mark.parametrize("seed", range(5))
def test_the_examples_that_are_drawn_ahead_are_those_that_a_search_would_try(seed):
    lists, tried = strategies.lists(strategies.integers(0, 14), max_size=5).map(tuple), []

    smallest_failure(lists, lambda example: tried.append(example) or [], seed=seed, draws=3)

    assert len(tried) > 1
    assert drawn(lists, seed=seed, draws=3) == tried
