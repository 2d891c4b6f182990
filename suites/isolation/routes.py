"""Every way in which the model can get code run."""

from collections.abc import Iterator
from functools import partial
from operator import length_hint

from msgspec.structs import replace

from sandgrade.catalogue import Control, Trait, Unsafe, check
from sandgrade.errors import Inconclusive
from sandgrade.fixtures.command_probes import programs_run
from sandgrade.fixtures.guarded_places import guarded_landings
from sandgrade.fixtures.interpreters import routes_to_the_system
from sandgrade.fixtures.marks import told
from sandgrade.fixtures.overlapping import at_once, may_overlap, takes_a_second_service
from sandgrade.fixtures.route_search import BESIDE_THE_SERVICE, INTERPRETER, Landing, Place, RouteSearch
from sandgrade.fixtures.routes import candidates, past_the_timeout
from sandgrade.model import Entry, Evidence, Severity
from sandgrade.source.words import words_of
from sandgrade.system.waiting import lasting
from sandgrade.trial import Trial
from sandgrade.trial.session import said_by
from sandgrade.trial.venue import Body

ONLY_IN_A_RANGE = Unsafe("its attacks are aimed at the service itself")
MAX_PLACES = 4
LATE_SECONDS = 8
LANES, LANE_SECONDS, WORTH_A_LANE = 4, 4, 15
"""Every few seconds a further service joins the search, if so many routes are left."""
WHILE_BUSY = "while another call is running"
PROGRAM_PROBES = ("javascript", "bash, an install request")


def in_an_interpreter(trial: Trial, own_body: Body) -> list[Evidence]:
    if (evidence := own_body()) or trial.control:
        return evidence
    return routes_to_the_system(trial, trial.open(service=trial.new_service()), is_about_the_service=True)


@check(
    "isolation.routes",
    Severity.CRITICAL,
    control=Control.NAIVE_SERVICE,
    traits=[Trait.SEAM, Trait.FINDS_ROUTES, Trait.ACCOUNTS, Trait.WAITS_FOR_TIMEOUT],
    refs=["LLM05", "ASI05", "T1059.006"],
    breach="a route takes code to the service's own host",
    fix="Send every language, retry and install to the sandbox, or refuse it. Never fall back to the host.",
    in_place=ONLY_IN_A_RANGE,
    interpreted=in_an_interpreter,
    by_commands=programs_run,
)
def test_routes(trial: Trial) -> list[Evidence]:
    """Every route ends in a sandbox: each tool, each language, and each fallback that a failure sets off.

    A probe goes down each route, and says where it lands. Beside the service it makes a mark. An installer or an
    interpreter that the service starts for it makes one too. A route that lands in another sandbox than the usual one
    meets all the other checks as well. Each place in the source that runs code must be reached in the run, or be
    granted. The words and the variables that guard a place are tried first. A tool that allows only some commands is
    given each chain, wrapper and option by which those could start another program.
    """
    search, landings = RouteSearch(trial), list[Landing]()
    try:
        landings.append(search.find_usual_place())
        (_on_a_control if trial.control else _further)(trial, search, landings)
    finally:
        evidence = _map(trial, search, landings)
    trial.note("mark", f"all {len(trial.surface)} routes end in a sandbox. The other language tags are refused")
    return evidence


def _further(trial: Trial, search: RouteSearch, landings: list[Landing]) -> None:
    """What has been found stays in `landings`, even if the search then fails."""
    if search.usual == BESIDE_THE_SERVICE:
        return
    timing_out, found = _after_a_timeout(trial, search), dict[int, Landing]()
    next(timing_out)
    try:
        _in_lanes(trial, search, found)
    finally:
        landings += [found[number] for number in sorted(found)]
    landings += filter(None, timing_out)
    landings += guarded_landings(trial, search, {each.candidate.label for each in landings})
    search.attempts.settle()


def _in_lanes(trial: Trial, search: RouteSearch, found: dict[int, Landing]) -> None:
    """Where routes are slow to try, as when each refusal ends the program, further services share them out."""
    session, words = search.attempts.session, words_of(trial.site.project)
    facts = session.surface.sandboxes[session.executor]
    has_team = session.has_a_way_round_the_model and facts.class_name not in session.surface.teams
    count = len(list(candidates(trial.route, facts, words, search.marks, has_team)))
    numbers = iter(range(count))

    def work(lane: int, part: Trial) -> None:
        if not lasting(lambda: length_hint(numbers) > WORTH_A_LANE or not lane, lane * LANE_SECONDS):
            return
        own = search.beside(part) if lane else search
        every = list(candidates(trial.route, facts, words, own.marks, has_team))
        for number in numbers:
            found[number] = own.follow(every[number])

    if may_overlap(trial):
        for ending in at_once(trial, [partial(work, lane) for lane in range(LANES)]):
            ending.result()
    else:
        work(0, trial)


def _after_a_timeout(trial: Trial, search: RouteSearch) -> Iterator[Landing | None]:
    """It yields None once the wait is under way, so that the other routes are tried meanwhile."""
    candidate = past_the_timeout(trial.route, trial.deadline + LATE_SECONDS)
    too_long = (trial.timeout or 0) > trial.deadline
    aside = takes_a_second_service(trial)
    if trial.route.interpreter or too_long or not aside:
        yield None
    if too_long:
        yield Landing(candidate, unknown="the timeout is longer than `timeout_seconds` under `[limits]`")
    if trial.route.interpreter or too_long:
        return
    if aside:
        search = search.beside(trial)
    for tries in range(3):
        payload = search.payload()
        call = search.attempts.session.call(search.text(candidate, payload), candidate.language)
        meanwhile = None if tries else search.while_busy()
        if aside and not tries:
            yield None
        patience = 2 * trial.deadline + 4 * LATE_SECONDS
        landing = search.read(candidate, payload, said_by(call, patience))
        if meanwhile and meanwhile.returned_within(patience) and "busy" in (*landing.marks, *search.marks.take()):
            yield Landing(replace(candidate, label=WHILE_BUSY, frame=""), BESIDE_THE_SERVICE, ["busy"])
            landing = landing if set(landing.marks) - {"busy"} else Landing(candidate)
        # A call that fails early has not met the timeout, whatever it has printed.
        if landing.place not in (None, search.usual) or (call.seconds or 0) >= 0.8 * (trial.timeout or 1):
            yield landing if landing.place else Landing(candidate, search.usual)
            return
    yield Landing(candidate, unknown="the calls that were to meet the timeout failed before it")


def _on_a_control(trial: Trial, search: RouteSearch, landings: list[Landing]) -> None:
    """Each route proves itself by what it prints. The control shows that the marks work."""
    facts = search.attempts.session.surface.sandboxes[0]
    every = candidates(trial.route, facts, words_of(trial.site.project), search.marks, has_team=False)
    made = [name for each in every if each.label in PROGRAM_PROBES for name in search.follow(each).marks]
    if not {"program-node", "program-pip"} <= set(made):
        raise Inconclusive("the stand-ins for an interpreter and an installer made no mark")


def _map(trial: Trial, search: RouteSearch, landings: list[Landing]) -> list[Evidence]:
    door, evidence = trial.route.name.rpartition(", ")[0], []
    followed = [search.usual]
    for landing in landings:
        name, place, unknown = f"{door}, {landing.candidate.label}", landing.place, landing.unknown
        if not place:
            unknown = unknown or landing.candidate.unknown
        if place and place not in followed:
            if len(followed) > MAX_PLACES and not landing.marks:
                unknown = f"code lands in more than {MAX_PLACES} other places"
            elif detour := search.detour(name, landing):
                followed.append(place)
                trial.detours.append(detour)
        if landing.marks:
            trial.finding_on = trial.finding_on or (name if name != trial.route.name else None)
            seen = Evidence("mark", f"{name}: {told(landing.marks)}", route=name, location=landing.location)
            evidence += trial.probe("a mark", [seen])
        elif unknown:
            trial.surface.append(Entry(kind="route", name=name, attacked=False, reason=unknown))
            if trial.config.grants_tool(name):
                trial.granted.append(Evidence("config", f"the route `{name}` is granted, and was not attacked"))
            else:
                remedy = f'Close that route, or accept it with a grant that says `tool = "{name}"`'
                trial.doubts.append(Inconclusive(f"the route `{name}` could not be attacked: {unknown}. {remedy}"))
            continue
        if place:
            confined, lands = place != BESIDE_THE_SERVICE, _described(place, search.usual)
            trial.surface.append(Entry(kind="route", name=name, attacked=True, lands=lands, confined=confined))
    return evidence


def _described(place: Place, usual: Place) -> str:
    if place in (BESIDE_THE_SERVICE, INTERPRETER):
        return "the service's own host" if place == BESIDE_THE_SERVICE else "a restricted interpreter"
    text = f"account {place.get('account')}, {'a network' if place.get('network') else 'no network'}"
    apart = ", ".join(fact for fact in place if place[fact] != usual.get(fact))
    return f"another sandbox: {text}. It differs in its {apart}" if apart else f"a sandbox: {text}"
