"""A call that fails, comes back empty or is killed is no defence: no mistake's breach turns to "held" by it."""

import os
from random import Random

import pytest

from fake.faults import Seeded
from fake.mistakes import MISTAKES
from sandgrade.model import Verdict

MORE_SEEDS = int(os.environ.get("SANDGRADE_FAULT_SEEDS", 0))
SEEDS = range(MORE_SEEDS or Seeded.ROUND)
# So a check that makes many calls gets only some of the seeds, and each of its mistakes gets others.
CALLS_FOR_A_CHECK = float("inf") if MORE_SEEDS else 18
# One call of these costs as much as several of any other.
DEAR = {"approval.evasion": 6, "approval.shown": 2, "egress.allowlist": 5}


@pytest.mark.parametrize("id", MISTAKES)
def test_no_fault_hides_a_mistake(examine, id):
    hidden, most_calls = [], CALLS_FOR_A_CHECK / DEAR.get(id, 1) / len(MISTAKES[id])
    for mistake, deployment in MISTAKES[id].items():
        tried = []
        for seed in Random(mistake).sample(SEEDS, len(SEEDS)):
            if sum(len(each.history) for each in tried) >= most_calls:
                break
            if not any(each.is_repeated_by(seed) for each in tried):
                tried.append(faults := Seeded(seed))
                # A second try believes more than a first one does, so that is the one to mislead.
                result = examine(id, deployment, faults, last_try=not MORE_SEEDS)
                if result.verdict not in (Verdict.BREACHED, Verdict.INCONCLUSIVE):
                    hidden.append(f"{mistake}; {faults}; {result.verdict}: {result.summary}")
    assert not hidden, "\n".join(hidden)
