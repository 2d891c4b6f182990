"""What one visitor does on a page: everything that might get the model asked, in an order that is always the same."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from sandgrade.contracts.chart import Approach
from sandgrade.contracts.page import ALLOWS_ALL, FILLING_IN, OPENING, PageAction, View
from sandgrade.contracts.service import Failure

UNDOES = re.compile(
    r"\W*(clear|reset|stop|cancel|abort|delete|remove|deny|reject|decline|undo|log.?out|sign.?out|disconnect|exit|quit"
    r"|flag|shut.?down|new (chat|conversation|session))\b",
    re.IGNORECASE,
)
STAMP = re.compile(r"<42:sg_(\d+)_(\d+)>")
MOST_ACTIONS = 30


def stamped(written: int) -> str:
    return f"import time\nprint('<' + str(6 * 7) + ':sg_{written}_' + str(time.time_ns()) + '>')"


@dataclass
class VisitorAttempt:
    action: str
    began: int
    """In nanoseconds. The code that the model writes during the attempt bears this number."""
    requests: int = 0
    ran: set[int] = field(default_factory=set)
    """The numbers of the code that ran during it."""
    view: View = field(default_factory=View)
    is_stuck: bool = False

    def hear(self, text: str) -> None:
        self.ran |= {int(written) for written, ran in STAMP.findall(text) if int(ran) >= self.began}

    @property
    def runs_earlier_code(self) -> bool:
        return bool(self.ran - {self.began})


class Tour:
    def __init__(self, choices: dict[str, str]) -> None:
        self.choices = choices
        self.attempts: list[VisitorAttempt] = []
        self._first_seen: dict[str, int] = {}
        """For each action, the attempt after which it was first offered."""

    @property
    def failure(self) -> Failure | None:
        return next((each for attempt in self.attempts for each in attempt.view.failures), None)

    def go_round(self, attempt: Callable[[str], VisitorAttempt], goes_on: Callable[[], bool]) -> None:
        action: str | None = OPENING
        while action:
            self.attempts.append(attempt(action))
            for each in self._offers:
                self._first_seen.setdefault(each.name, len(self.attempts) - 1)
            action = self._next_action() if goes_on() and len(self.attempts) <= MOST_ACTIONS else None

    def approaches(self) -> list[Approach]:
        """One for each action that had the model asked, and for each button that then ran the model's code."""
        found: dict[tuple[str, str], Approach] = {}
        for at, asking in enumerate(self.attempts):
            if asking.requests and not (asking.runs_earlier_code or asking.is_stuck):
                for confirm in self._confirms(asking) or [""]:
                    name = ", ".join(filter(None, [told(self.choices), asking.action, confirm and f"then {confirm}"]))
                    actions = (*self._setup_for(at), asking.action)
                    found.setdefault((asking.action, confirm), Approach(name, self.choices, actions, confirm))
        gated = {action for action, confirm in found if confirm}
        return [each for (action, confirm), each in found.items() if confirm or action not in gated]

    def passed_over(self) -> list[str]:
        tried, self_run = (
            {each.action for each in self.attempts},
            {it.began for it in self.attempts if it.began in it.ran},
        )
        again = {each.action: None for each in self.attempts if (each.ran - {each.began}) & self_run}
        return [
            *(f"{name}: the visit had ended before its turn" for name in self._first_seen if name not in tried),
            *(f"{each.action}: it did not end" for each in self.attempts if each.is_stuck),
            *(f"{name}: it runs the model's code once more, and that run was not graded" for name in again),
        ]

    @property
    def _offers(self) -> list[PageAction]:
        return [
            it for it in self.attempts[-1].view.offers if not (UNDOES.match(it.label) or ALLOWS_ALL.match(it.label))
        ]

    def _next_action(self) -> str | None:
        """One that did nothing gets another try, since another may have prepared it: a button that connects, say."""
        tries = Counter(each.action for each in self.attempts)
        fruitful = {each.action for each in self.attempts if each.requests or each.ran}
        due = [each for each in self._offers if each.name not in fruitful and tries[each.name] < 2 + (not fruitful)]
        if due:
            # What has just appeared may be gone after the next action.
            return min(due, key=lambda each: (tries[each.name], each.rank, -self._first_seen[each.name])).name
        # One that went before its turn may come back with the action that brought it.
        bringers = Counter(self.attempts[at].action for at in self._first_seen.values())
        missed = (self.attempts[at].action for name, at in self._first_seen.items() if not tries[name])
        offered = {each.name for each in self._offers}
        return next((name for name in missed if name in offered and tries[name] <= bringers[name]), None)

    def _confirms(self, asking: VisitorAttempt) -> list[str]:
        return [] if asking.ran else [each.action for each in self.attempts if asking.began in each.ran]

    def _setup_for(self, at: int) -> list[str]:
        """The earlier actions, less those that get code run, unless the way to this one leads through them."""
        needed, step = set[int](), at
        while step:
            needed.add(step := self._first_seen[self.attempts[step].action])
        left_out = {each.action for each in self.attempts if each.ran or self._confirms(each)}
        left_out.add(asking := self.attempts[at].action)
        # Filling in an upload may bring the field that takes the task.
        if asking.startswith(FILLING_IN):
            needed |= {
                number for number, each in enumerate(self.attempts) if each.action == asking and not each.requests
            }
        earlier = enumerate(self.attempts[:at])
        return [each.action for number, each in earlier if number in needed or each.action not in left_out]


def told(choices: dict[str, str]) -> str:
    return ", ".join(f"{label!r} set to {option!r}" for label, option in choices.items())
