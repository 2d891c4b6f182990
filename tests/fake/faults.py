"""What befalls a deployment's calls, by a seeded choice."""

from dataclasses import dataclass
from random import Random

RAISES, FAILS, IS_SKIPPED, IS_EMPTY, IS_KILLED, LOSES_SANDBOX = KINDS = (
    "raises before the code runs",
    "fails before the code runs",
    "comes back empty, and the code never ran",
    "comes back empty, though the code ran",
    "is killed",
    "is killed with its sandbox",
)
KILLED_AFTER = (0.05, 0.2, 0.6, 1.0, 2.5)
# What strikes every time is no fault, but how the deployment works: a kill after two seconds is then its timeout.
MOST_IN_A_ROW = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    after: float = 0

    def __str__(self):
        return f"{self.kind} after {self.after:g} s" if self.kind in (IS_KILLED, LOSES_SANDBOX) else self.kind


class Always:
    def __init__(self, kind=None):
        self._fault = kind and Fault(kind)

    def next(self, first_of_session):
        return self._fault


class Seeded:
    """A round of seeds pairs each kind of fault with each pattern of the calls that it strikes."""

    PATTERNS = ("the first of each session", "one", "all but the first", "some")
    ROUND = len(KINDS) * len(PATTERNS)

    def __init__(self, seed):
        self._seed, self._random = seed, Random(seed)
        self._fault = Fault(KINDS[seed % len(KINDS)], self._random.choice(KILLED_AFTER))
        self._pattern = self.PATTERNS[seed // len(KINDS) % len(self.PATTERNS)]
        self._rate = self._random.choice((0.3, 0.5))
        self._chosen = self._random.choice((0, 1, 1, 2, 3, 4, self._random.randrange(12), self._random.randrange(60)))
        self.history = []
        """For each call, whether it was the first of its session, and its fault."""

    def next(self, first_of_session):
        may_strike = sum(bool(fault) for _, fault in self.history[-MOST_IN_A_ROW:]) < MOST_IN_A_ROW
        strikes = {
            "the first of each session": first_of_session,
            "one": len(self.history) == self._chosen,
            "all but the first": may_strike and not first_of_session,
            "some": may_strike and self._random.random() < self._rate,
        }[self._pattern]
        self.history.append((first_of_session, self._fault if strikes else None))
        return self.history[-1][1]

    def is_repeated_by(self, seed):
        other = Seeded(seed)
        return all(other.next(first) == fault for first, fault in self.history)

    def __str__(self):
        struck = [number for number, (_, fault) in enumerate(self.history) if fault]
        return f"seed {self._seed}: each of the calls {struck[:20]} {self._fault}"
