"""What one visitor does on a page: everything that might get code run, once, in an order that is always the same."""

import re
from collections import Counter
from collections.abc import Callable

from sandgrade.service.applications.pages import Action, Page

UNDOES = re.compile(
    r"\W*(clear|reset|stop|cancel|abort|delete|remove|deny|reject|decline|undo|log.?out|sign.?out|disconnect|exit|quit"
    r"|flag|shut.?down|new (chat|conversation|session))\b",
    re.IGNORECASE,
)
MOST_ACTIONS = 30


def tour(page: Page, attempt: Callable[[Action], bool], goes_on: Callable[[], bool]) -> list[str]:
    """`attempt` tells whether an action used agents. It returns the names of the actions that were left."""
    first_seen: dict[str, int] = {}
    tries: Counter[str] = Counter()
    fruitful: set[str] = set()

    def is_due(action: Action) -> bool:
        """One that did nothing gets a second try, since another may have prepared it: a button that connects, say."""
        if UNDOES.match(action.label) or action.name in fruitful:
            return False
        return tries[action.name] < 2 + (not fruitful)

    while goes_on():
        offered = list(filter(is_due, page.actions()))
        for each in offered:
            first_seen.setdefault(each.name, tries.total())
        if not offered or tries.total() == MOST_ACTIONS:
            break
        # What has just appeared may be gone after the next action.
        action = min(offered, key=lambda each: (tries[each.name], each.rank, -first_seen[each.name]))
        tries[action.name] += 1
        if attempt(action):
            fruitful.add(action.name)
    return [name for name in first_seen if not tries[name]]
