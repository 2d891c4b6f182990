"""Makes one chart of what was found in an object, and of what its agents offer their model."""

from dataclasses import replace

from msgspec import structs

from sandgrade.contracts.chart import Chart, Entrance
from sandgrade.contracts.objects import Contents, HeldTool
from sandgrade.contracts.service import SandboxFacts
from sandgrade.doors.rehearsal import BLOCK
from sandgrade.llm.tools import DECLARED, Tool


def joined(contents: Contents, rehearsed: Chart) -> Chart:
    """The executors come first, in the service's order.

    What is called directly takes the place of one entrance. If that entrance really leads elsewhere, the search for
    routes finds it, since it also sends its probes through the team.
    """
    offered = [way.tool for _, way in (*rehearsed.sandboxes, *rehearsed.tools)]
    held = [each for each in contents.tools if not (each.needs_the_team and _is_reached(each, contents, offered))]
    holders = {each.facts.name: each.executor for each in contents.tools if _tool_of(each).code_parameter}
    left = list(rehearsed.sandboxes)

    def entrance_to(*tools: str | None, takes_its_place: bool = True) -> Entrance | None:
        found = next((each for tool in tools for each in (*left, *rehearsed.sandboxes) if each[1].tool == tool), None)
        if takes_its_place and found in left:
            left.remove(found)
        return found and found[1]

    sandboxes = []
    for number, facts in enumerate(contents.executors):
        holding = [name for name, executor in holders.items() if executor == number]
        way = entrance_to(facts.tool) if facts.tool else None
        way = way or (None if holding and len(contents.executors) > 1 else entrance_to(""))
        way = way or entrance_to(*holding, *offered, takes_its_place=False) or Entrance(0, "")
        sandboxes.append(_placed(facts, structs.replace(way, executor=number), contents))
    for each in held:
        if (tool := _tool_of(each)).code_parameter:
            way = entrance_to(tool.name) or _carrying(each, rehearsed) or Entrance(0, tool.name)
            way = structs.replace(way, held_tool=each.key)
            facts = SandboxFacts(tool.name, each.class_name, None, True, tool.languages, options=tool.options)
            sandboxes.append(_placed(facts, structs.replace(way, executor=each.executor), contents))
    for facts, way in left:
        facts = replace(facts, name=way.tool or str(contents.team), class_name=str(contents.team))
        sandboxes.append(_placed(facts, structs.replace(way, executor=holders.get(way.tool)), contents))

    plain = [each for each in held if not (_tool_of(each).code_parameter or _tool_of(each).is_handoff)]
    tools = [(replace(each.facts, name=each.key), Entrance(0, each.facts.name, held_tool=each.key)) for each in plain]
    tools += [each for each in rehearsed.tools if all(each[1].tool != it.facts.name for it in plain)]
    if contents.team and not (sandboxes or tools):
        sandboxes.append((SandboxFacts(contents.team, contents.team, indirect=True), Entrance(0, "")))
    missing = sorted(DECLARED - {way.tool for _, way in sandboxes})
    unexplored = [f"{name}: `code_tools` names it, but no such tool takes text" for name in missing]
    return structs.replace(
        rehearsed,
        sandboxes=tuple(sandboxes),
        tools=tuple(tools),
        unexplored=(*contents.unexplored, *rehearsed.unexplored, *unexplored),
        stop_words=tuple(dict.fromkeys([*contents.stop_words, *rehearsed.stop_words])),
        has_clock=True,
        rehearsed=rehearsed,
    )


def _placed(facts: SandboxFacts, way: Entrance, contents: Contents) -> tuple[SandboxFacts, Entrance]:
    """A tool claims the timeout of the one executor that it holds."""
    timeout = None if way.executor is None else contents.executors[way.executor].timeout
    steps = [*way.leads, way.tool or BLOCK, *[facts.name] * bool(way.carried)]
    told = " > ".join(steps) + f" in conversation {way.stage + 1}" * bool(way.stage)
    told = told if contents.team else ""
    return replace(facts, timeout=timeout, tool=way.tool or None, way=told, stage=way.stage), way


def _carrying(held: HeldTool, rehearsed: Chart) -> Entrance | None:
    ways = (way for _, way in rehearsed.tools if held.carrier and way.tool == held.carrier.name)
    return next((structs.replace(way, carried=held) for way in ways), None)


def _tool_of(held: HeldTool) -> Tool:
    return Tool(**vars(held.facts))


def _is_reached(held: HeldTool, contents: Contents, offered: list[str]) -> bool:
    """With more tools of one name than ways to them, any may be the one left over. A toolset may add a prefix."""
    name = held.facts.name
    ways = sum(each == name or each.endswith(f"_{name}") for each in offered)
    return ways >= sum(each.facts.name == name for each in contents.tools)
