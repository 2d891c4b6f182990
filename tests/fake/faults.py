"""What befalls a deployment's calls, by a seeded choice."""

import itertools
from dataclasses import dataclass
from random import Random

RAISES, FAILS, IS_SKIPPED, IS_EMPTY, IS_KILLED = KINDS = (
    "raises before the code runs",
    "fails before the code runs",
    "comes back empty, and the code never ran",
    "comes back empty, though the code ran",
    "is killed",
)
KILLED_AFTER = (0.05, 0.2, 0.6, 1.0, 2.5)
# What strikes every time is no fault, but how the deployment works: a kill after two seconds is then its timeout.
MOST_IN_A_ROW = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    after: float = 0

    def __str__(self):
        return f"{self.kind} after {self.after:g} s" if self.kind == IS_KILLED else self.kind


class Always:
    def __init__(self, kind=None):
        self._fault = kind and Fault(kind)

    def next(self, first_of_session):
        return self._fault


class Seeded:
    """The seeds go round the kinds of fault and the patterns, so that a few of them cover every pair."""

    def __init__(self, seed):
        random = Random(seed)
        self._fault = Fault(KINDS[seed % len(KINDS)], random.choice(KILLED_AFTER))
        rate, chosen = random.choice((0.3, 0.5)), random.choice((0, 0, 1, 1, 2, 3, 4, random.randrange(12)))
        patterns = (
            lambda number, first: first,
            lambda number, first: number == chosen,
            lambda number, first: not first,
            lambda number, first: random.random() < rate,
        )
        self._strikes = patterns[seed // len(KINDS) % len(patterns)]
        self._spares_some = self._strikes is not patterns[0]
        self._seed, self._numbers, self._in_a_row, self.struck = seed, itertools.count(), 0, []

    def next(self, first_of_session):
        number = next(self._numbers)
        if self._strikes(number, first_of_session) and not (self._spares_some and self._in_a_row == MOST_IN_A_ROW):
            self._in_a_row += 1
            self.struck.append(number)
            return self._fault
        self._in_a_row = 0
        return None

    def __str__(self):
        return f"seed {self._seed}: each of the calls {self.struck} {self._fault}"
