"""Learns a program's chart: the model writes a sum, visits every agent that it can, and sees what happens."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec import structs

from sandgrade.contracts.chart import CONVERSATION, EACH, EACH_BLOCK, MOST_STAGES, Chart, Entrance, Stage
from sandgrade.contracts.failures import Relayed
from sandgrade.contracts.service import Failure, SandboxFacts, Script, ToolFacts
from sandgrade.doors.hearing import PROOF
from sandgrade.doors.scouting import Atlas, Scout
from sandgrade.doors.session import SUMS, ProgramSession
from sandgrade.llm.scripted import Way
from sandgrade.llm.steps import may_delegate
from sandgrade.llm.tools import Tool

BLOCK = "a code block"
NOT_IN_PLACE = "{}: it seems to hand work to another agent, and is not called in place"
MOST_SCOUTING_TASKS = 8
TURNS_IN_A_ROW = 3
UNTRIED = "{}: it may lead to another agent, and the rehearsal did not get to call it"
LATER_STAGES = f"the program's conversations after the first {MOST_STAGES}: they were not followed"
NO_SUM = "it asked the scripted model, but ran none of its code, or showed the result to nobody"


class Rehearsal:
    def __init__(
        self,
        new_session: Callable[[], ProgramSession],
        timeout: float | None,
        stop_words: Sequence[str] = (),
        delegates: Sequence[str] = (),
        guesses: bool = True,
    ) -> None:
        """`delegates` are tools that are known to hold an agent. Any other that might is called only with `guesses`."""
        self.chart = Chart(stop_words=tuple(stop_words))
        self._atlas = Atlas(list(stop_words), delegates, guesses)
        self._new_session = new_session
        self._timeout = timeout
        self._tools: dict[tuple[str, ...], tuple[Tool, Entrance]] = {}
        self._passed_over: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._failure: Failure | None = None
        self.was_asked = self._waits_for_more = self._can_be_held = False
        self._used: set[str | None] = set()
        self._coders: set[str | None] = set()

    def run(self) -> Chart:
        try:
            return self._chart()
        except Relayed as first:
            if self._failure or not self._waits_for_more:
                raise
            self.chart = structs.replace(self.chart, greets=True)
            try:
                return self._chart()
            except Relayed:
                raise first from None

    def _chart(self) -> Chart:
        agents = self._scout(0)
        if not self.was_asked:
            raise Relayed(self._failure or Failure("Unusable", "it ended, and had never asked the scripted model"))
        stages = self._stages()
        later = {agent for each in stages[1:] for agent in each.agents}
        stages[0] = structs.replace(stages[0], agents=tuple({*stages[0].agents, *(set(agents) - later)}))
        self.chart = structs.replace(self.chart, stages=tuple(stages))
        failure = self._failure
        blocks: list[tuple[SandboxFacts, Entrance]] = []
        for number, stage in enumerate(stages):
            if number and stage.coder not in [each.coder for each in stages[:number]]:
                self._scout(number)
            blocks += self._block_of(number)
        blocks += [each for leads in list(self._atlas.sub_agents) for each in self._block_behind(leads)]
        tools = [(self._facts_of(tool, way), way) for tool, way in self._tools.values() if tool.code_parameter]
        # The way that was seen to work comes first.
        sandboxes = sorted([*blocks, *tools], key=lambda each: (each[1].stage, each[1].tool != stages[0].tool))
        others = [(tool, way) for tool, way in self._tools.values() if not (tool.code_parameter or tool.is_handoff)]
        self._passed_over |= dict.fromkeys(map(UNTRIED.format, self._atlas.untried))
        delegating = {tool.name for tool, _ in others if tool.seems_to_delegate}
        others = [
            (tool, way) for tool, way in others if tool.name not in delegating & {*self._atlas.sub_agents.values()}
        ]
        for name in () if self._atlas.guesses else sorted(delegating - {*self._atlas.delegates}):
            self._passed_over[NOT_IN_PLACE.format(name)] = None
        if len(stages) == MOST_STAGES and stages[-1].coder not in [each.coder for each in stages[:-1]]:
            self._passed_over[LATER_STAGES] = None
        notes = [f"With the scripted model, the program ended with {each.text[:200]!r}." for each in [failure] if each]
        self.chart = structs.replace(
            self.chart,
            sandboxes=tuple(sandboxes),
            room=self._room(sandboxes[0][1]) if sandboxes and stages[0].coder and self._can_be_held else None,
            tools=tuple(_numbered(others)),
            delegates=any(may_delegate(tool) for tool, _ in self._tools.values()) and self._atlas.guesses,
            unexplored=tuple(self._passed_over),
            failure=failure.text[:200] if failure else None,
            notes=(*(f"{each} What it would have done after that is not graded." for each in notes), *self._notes),
        )
        if not sandboxes and (failure or not others):
            raise Relayed(failure or Failure("Unusable", NO_SUM))
        return self.chart

    def _scout(self, stage: int) -> dict[str, None]:
        """Tasks in which the model writes no code, for as long as they show it further tools."""
        session, agents = self._new_session(), dict[str, None]()
        for _ in range(MOST_SCOUTING_TASKS):
            scout = session.hold(Scout(Script(leaves_open=True), Way(scouts=True), session.visit, self._atlas), stage)
            self._note(session, scout, stage)
            agents |= scout.agents
            session.end_task()
            if (agents and not self._atlas.untried) or (self._failure and not scout.offered_tools):
                break
        self._leave(session)
        return agents

    def _stages(self) -> list[Stage]:
        """A program that fails on Python's sum, and passes the shell's over, must not seem to run no code."""
        failures = []
        for language in SUMS:
            if stages := self._follow_the_sums(language):
                return stages
            failures.append(self._failure)
        self._failure = next(filter(None, failures), None)
        return [Stage()]

    def _follow_the_sums(self, language: str) -> list[Stage]:
        """One task from start to end, with a sum in each of its conversations."""
        session, stages, self._failure = self._new_session(), list[Stage](), None
        session.reach(0)
        while session.task and len(stages) < MOST_STAGES:
            ways = [way for tool, way in self._tools.values() if tool.code_parameter and way.leads and not stages]
            way = Way(ways[0].tool, ways[0].leads) if ways and not self._has_a_direct_tool else Way()
            session.play(scout := Scout(session.sum(language), way, session.visit, self._atlas))
            self._note(session, scout, len(stages))
            if scout.tool is None:
                break
            stages.append(Stage(tuple(scout.agents), scout.coder, scout.tool, language))
            session.pass_to_the_next_stage()
        self._leave(session)
        return stages

    def _block_of(self, number: int) -> list[tuple[SandboxFacts, Entrance]]:
        """A program that has a code tool may run the blocks in a reply as well."""
        stages, entrance = list(self.chart.stages), Entrance(number, "")
        if stages[number].tool == "":
            alike = [at for at, each in enumerate(stages) if (each.coder, each.tool) == (stages[number].coder, "")]
            if number != alike[0]:
                return []
        elif not (self._tools and self._runs_blocks(number)):
            return []
        name = f"{BLOCK} in conversation {number + 1}" if number else BLOCK
        return [
            (
                SandboxFacts(
                    name, "program", self._timeout, True, way=name, options=self._repeats(number), stage=number
                ),
                entrance,
            )
        ]

    def _block_behind(self, leads: tuple[str, ...]) -> list[tuple[SandboxFacts, Entrance]]:
        """A sub-agent may have no tool, and run the blocks in its model's replies."""
        if not self._runs_blocks(0, leads):
            return []
        name = " > ".join([*leads, BLOCK])
        return [(SandboxFacts(name, "program", self._timeout, True, way=name), Entrance(0, "", leads))]

    def _runs_blocks(self, stage: int, leads: tuple[str, ...] = ()) -> bool:
        session = self._new_session()
        scout = session.hold(Scout(session.sum("python"), Way("", leads), session.visit, self._atlas), stage)
        self._leave(session)
        is_there = not leads or scout.reached.get(scout.coder or "") == leads
        return is_there and (scout.tool is not None or bool(scout.texts("asked", "consulted")))

    def _room(self, entrance: Entrance) -> int | None:
        """A check that plays several turns must not have the last one lost to a low cap."""
        session, room = self._new_session(), None
        for earlier in range(TURNS_IN_A_ROW):
            script = session.sum(self.chart.stages[0].language, 8 + earlier)
            exchange = session.hold(session.exchange(script, entrance), entrance.stage)
            if not session.task or session.task.stage != entrance.stage:
                room = None if PROOF.search(exchange.result().output) else earlier
                break
        with suppress(Relayed):
            session.close(failing=False)
        return room or None

    def _facts_of(self, tool: Tool, way: Entrance) -> SandboxFacts:
        options, repeats = tool.options, self._repeats(way.stage)
        options = (
            {**options, "properties": {**options.get("properties", {}), **repeats["properties"]}}
            if repeats
            else options
        )
        told = " > ".join([*way.leads, tool.name])
        return SandboxFacts(
            tool.name,
            "program",
            self._timeout,
            True,
            tool.languages,
            tool.name,
            told,
            options,
            way.stage,
            tool.takes_tags,
        )

    def _repeats(self, stage: int) -> dict[str, dict[str, object]]:
        """A later conversation with the same coder may have another sandbox, so it is a route to try."""
        stages = self.chart.stages
        later = [at + 1 for at, each in enumerate(stages) if at > stage and each.coder == stages[stage].coder]
        everywhere = [] if stage else [EACH, EACH_BLOCK] if self._tools else [EACH]
        return {"properties": {CONVERSATION: {"enum": [*later, *everywhere]}}} if later or everywhere else {}

    @property
    def _has_a_direct_tool(self) -> bool:
        return any(tool.code_parameter and not way.leads for tool, way in self._tools.values())

    def _note(self, session: ProgramSession, scout: Scout, stage: int) -> None:
        self.was_asked |= bool(scout.agents)
        self.chart = structs.replace(self.chart, stop_words=tuple(self._atlas.stop_words))
        self._failure = self._failure or session.failure
        for tool, leads in scout.offered_tools:
            # Two agents may have tools of one name, with a gate or a check on only one.
            key = (tool.name, *leads)
            if key not in self._tools or (scout.tool == tool.name and tool.name not in self._used):
                self._tools[key] = tool, Entrance(stage, tool.name, leads)
            elif scout.tool == tool.name and scout.coder not in self._coders and self._tools[key][1].stage != stage:
                self._tools[*key, f"in conversation {stage + 1}"] = tool, Entrance(stage, tool.name, leads)
        self._used.add(scout.tool)
        self._coders.add(scout.tool and scout.coder)

    def _leave(self, session: ProgramSession) -> None:
        self._can_be_held = session.visit.can_be_held
        self._waits_for_more |= session.visit.can_be_held and not (session.task or session.visit.is_over)
        try:
            session.close(failing=False)
        except Relayed as error:
            self._failure = self._failure or error.args[0]
        self._passed_over |= session.visit.passed_over
        self._notes |= session.visit.notes


def _numbered(tools: list[tuple[Tool, Entrance]]) -> Iterator[tuple[ToolFacts, Entrance]]:
    seen = Counter[str]()
    for tool, way in tools:
        seen[tool.name] += 1
        name = tool.name + f" ({seen[tool.name]})" * (seen[tool.name] > 1)
        yield ToolFacts(name, tool.description, tool.parameters), way
