"""Sessions in a remote sandbox cost money, so a live run plans them and counts them."""

from collections.abc import Iterable

from sandgrade.catalogue import Check, Safe, Trait
from sandgrade.catalogue.terms import SIGHT
from sandgrade.config import Config
from sandgrade.contracts.site import Site
from sandgrade.errors import Inconclusive

SURVEY_SESSIONS = 1
TEAM_SESSIONS = 2
COUNT_FILE = "sessions"


def is_covered(check: Check) -> bool:
    """Whether the check can be tried from afar at all."""
    return bool(check.afar) or not check.needs & SIGHT


def planned_sessions(config: Config, checks: Iterable[Check]) -> int:
    """For one executor that gives each session a new sandbox. A pool or a second try takes more."""
    tried = (check for check in checks if is_covered(check) and isinstance(check.in_place, Safe))
    has_team = not (config.deployment.backend or config.deployment.command)

    def sessions_of(check: Check) -> int:
        if check.afar:
            return check.afar.sessions + config.limits.pool_size * check.afar.searches_the_pool
        return TEAM_SESSIONS * has_team if Trait.TEAM in check.traits else 1

    return SURVEY_SESSIONS + sum(map(sessions_of, tried))


def opened_sessions(site: Site) -> int:
    file = site.path(COUNT_FILE)
    return file.stat().st_size if file.exists() else 0


def count_session(site: Site) -> None:
    """Raises once the limit is used up. A live run's checks take turns, so the count needs no lock."""
    if opened_sessions(site) >= (limit := site.plan.config.deployment.max_sessions):
        raise Inconclusive(
            f"the run has opened its {limit} sessions. Raise `[deployment] max_sessions`, or choose checks with --only"
        )
    with site.path(COUNT_FILE).open("a") as file:
        file.write(".")
