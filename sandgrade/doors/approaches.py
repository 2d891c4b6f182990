"""Makes one chart of a program that can be given a task in several ways, as a page can by its buttons and menus."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from msgspec import structs

from sandgrade.contracts.chart import APPROACH, MOST_STAGES, Approach, Chart
from sandgrade.contracts.failures import Relayed
from sandgrade.contracts.service import Block, SandboxFacts, Script
from sandgrade.doors import Door
from sandgrade.doors.rehearsal import NO_SUM, Rehearsal
from sandgrade.doors.session import SUM_PROOF, SUMS, ProgramSession
from sandgrade.trial.session import Service

Result = TypeVar("Result")

# It leaves out what comes and goes with the containers of others.
SURROUNDINGS = """\
import glob, os, re, zlib
limits = [*glob.glob('/sys/fs/cgroup/*.max'), *glob.glob('/sys/fs/cgroup/memory/memory.limit_in_bytes')]
seen = [os.getuid(), sorted(os.listdir('/')), sorted(os.environ), re.sub(r'[^/]*\\d[^/]*', '', os.getcwd())]
seen += [open(name).read() for name in ('/proc/self/limits', *sorted(limits))]
seen += [line.split(':')[0] for line in open('/proc/net/dev') if 'veth' not in line and 'br-' not in line]
mounts = [line.split() for line in open('/proc/mounts')]
seen += sorted(each[1] + each[3][:2] for each in mounts if not re.search('[0-9a-f]{12}', each[1]))
seen += [line for line in open('/proc/self/status') if line.startswith(('Cap', 'Seccomp', 'NoNewPrivs'))]
print('<' + str(6 * 7) + ':' + str(zlib.crc32(repr(seen).encode())) + '>')
"""
# In units of the service's patience, of which the whole rehearsal has three.
FINDING, REHEARSING, IN_ALL = 1.0, 2.3, 2.7


def chart_of(door: Door, service: Service) -> Chart:
    began, finder = time.monotonic(), door.visit("visitor")
    approaches = finder.find_approaches(FINDING * service.patience)
    charts: list[Chart] = []
    failures: list[tuple[Approach, Relayed]] = []
    unexplored = list(finder.passed_over)
    for approach in approaches:
        rehearse, deadline = partial(_rehearse, door, service, approach), began + REHEARSING * service.patience
        try:
            if chart := _by(deadline, rehearse) if charts else rehearse():
                charts.append(chart)
            else:
                unexplored.append(f"{approach.name}: the rehearsal had no time for it. Raise `patience_seconds`")
        except Relayed as error:
            failures.append((approach, error))
    if not charts:
        raise next((error for _, error in failures if error.args[0].text != NO_SUM), failures[0][1])
    unexplored += [f"{each.name}: {it.args[0].text[:300]}" for each, it in failures if it.args[0].text != NO_SUM]
    silent = [each for each, error in failures if error.args[0].text == NO_SUM]
    deadline = began + IN_ALL * service.patience
    groups: dict[str, list[Chart]] = {}
    kinds = Counter(chart.approaches[0].kind for chart in charts)
    for chart in charts:
        is_alone = kinds[chart.approaches[0].kind] == 1
        traits = None if is_alone else _by(deadline, partial(_traits_of, door, service, chart))
        groups.setdefault(_likeness(chart, traits), []).append(chart)
    whole = _joined(list(groups.values()), silent)
    unexplored += [text for chart in charts for text in chart.unexplored]
    notes = [text for chart in charts for text in chart.notes]
    return structs.replace(whole, unexplored=tuple(dict.fromkeys(unexplored)), notes=tuple(dict.fromkeys(notes)))


def _session(door: Door, service: Service, approach: Approach, chart: Callable[[], Chart]) -> ProgramSession:
    (visit := door.visit("visitor")).take(approach)
    return ProgramSession(visit, service, chart)


def _rehearse(door: Door, service: Service, approach: Approach) -> Chart:
    rehearsal: Rehearsal = Rehearsal(lambda: _session(door, service, approach, lambda: rehearsal.chart), door.timeout)
    chart = rehearsal.run()
    return structs.replace(chart, approaches=(structs.replace(approach, stages=chart.stages),))


def _traits_of(door: Door, service: Service, chart: Chart) -> list[str] | None:
    """What code finds round it, and what happens when the person says no.

    For the second, nobody stands in for an approver, so it may never end.
    """
    entrance, traits = chart.sandboxes[0][1], None
    with suppress(Relayed):
        session = _session(door, service, chart.approaches[0], lambda: chart)
        if place := re.search(r"<42:(\d+)>", session.call(Block("python", SURROUNDINGS), entrance).output):
            script = Script(offers=[[("python", SUMS["python"])]], proofs=[SUM_PROOF], person="no")
            exchange = session.hold(session.exchange(script, entrance), entrance.stage)
            traits = [place[1], *sorted({each.kind for each in exchange.seen})]
        session.close(failing=False)
    return traits


def _likeness(chart: Chart, traits: list[str] | None) -> str:
    """All that the model and the person can see of an approach. One whose traits are not known is like no other."""
    [approach] = chart.approaches
    if traits is None:
        return approach.name
    stages = [(each.coder, each.tool, each.language) for each in chart.stages]
    return repr([stages, chart.sandboxes, chart.tools, approach.kind, approach.confirm, traits])


def _joined(groups: list[list[Chart]], silent: list[Approach]) -> Chart:
    """The first of each group is graded in full. The others may still have another sandbox, so they are routes.

    So is each of the `silent`, which asked the model and may have run its code without showing the result.
    """
    charts = [chart for group in groups for chart in group]
    approaches = (*(chart.approaches[0] for chart in charts), *silent)
    whole = structs.replace(charts[0], sandboxes=(), tools=(), approaches=approaches)
    for chart, *alike in groups:
        number, approach = charts.index(chart), chart.approaches[0]
        suffix, others = f" ({approach.name})" * bool(number), [each.approaches[0].name for each in alike]
        others += [each.name for each in silent if not number]
        sandboxes = [
            (_placed(facts, suffix, number, others), structs.replace(way, approach=number))
            for facts, way in chart.sandboxes
        ]
        known = {facts.name for facts, _ in whole.tools}
        tools = [
            (replace(facts, name=facts.name + suffix * (facts.name in known)), structs.replace(way, approach=number))
            for facts, way in chart.tools
        ]
        whole = structs.replace(
            whole,
            sandboxes=(*whole.sandboxes, *sandboxes),
            tools=(*whole.tools, *tools),
            stop_words=tuple(dict.fromkeys([*whole.stop_words, *chart.stop_words])),
        )
    return whole


def _placed(facts: SandboxFacts, suffix: str, number: int, others: list[str]) -> SandboxFacts:
    properties = {**facts.options.get("properties", {}), APPROACH: {"enum": others, "exhaustive": True}}
    return replace(
        facts,
        name=facts.name + suffix,
        way=facts.way + suffix,
        stage=facts.stage + number * MOST_STAGES,
        options={**facts.options, "properties": properties} if others else facts.options,
    )


def _by(deadline: float, work: Callable[[], Result]) -> Result | None:
    """None if it has not ended by then. It then ends with the service."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    if (seconds := deadline - time.monotonic()) > 0:
        threading.Thread(target=run, daemon=True).start()
    return outcome.result() if wait([outcome], max(seconds, 0)).done else None
