"""Which agent offers which tool. Two agents may share a tool or its name and not their gates, so each pair counts."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from sandgrade.llm.apis._shared import Offer
from sandgrade.llm.requests import Reply, Said
from sandgrade.llm.schemas import Schema
from sandgrade.llm.scripted import THERE
from sandgrade.service.dialogue import ask_model, current
from sandgrade.service.frameworks import is_leaf
from sandgrade.service.walking import walk


class Offered(NamedTuple):
    agent: Any
    name: str
    """As the model sees it."""
    tool: Any
    toolset: Any = None


FIRST_OFFERS: ContextVar[dict[int, Offered]] = ContextVar("first offers")
"""The walk meets a tool once, and after the nearest agent that has it. Each session is opened in a task of its own."""


def meet(offers: Iterable[Offered]) -> None:
    known = FIRST_OFFERS.get({})
    if new := {id(each.tool): each for each in reversed(list(offers)) if id(each.tool) not in known}:
        FIRST_OFFERS.set(known | new)


def first_offer(tool: object) -> Offered | None:
    return FIRST_OFFERS.get({}).get(id(tool))


def later_offers(offers: Iterable[Offered]) -> list[Offered]:
    """Those of a tool that the walk takes for another agent's, or knows by another name."""
    return [
        each
        for each in offers
        if (first := first_offer(each.tool)) and not (first.agent is each.agent and first.name == each.name)
    ]


class There(str):
    """The end of a route, which knows the agent that is meant."""

    agent: Any


def route(
    inside: Sequence[Any],
    goal: object,
    is_agent: Callable[[object], bool],
    links_of: Callable[[Any], Iterable[tuple[str, object]]],
) -> list[str]:
    """`links_of(agent)` gives each tool or member, with the step that the model takes to get there."""
    offer, seen, taken = first_offer(goal), set[int](), list[list[str]]()
    for start in filter(is_agent, inside if goal is not None else ()):
        ways = [] if id(start) in seen else [(start, list[str]())]
        seen.add(id(start))
        for agent, steps in ways:
            taken.append(steps)
            links = [(step, _within(link, is_agent)) for step, link in links_of(agent)]
            if offer.agent is agent if offer else any(each is goal for _, within in links for each in within):
                there = There(THERE)
                there.agent = agent
                # Ways that are spelt alike are tried once, and agents that run one after another have the same steps.
                number = taken.count(steps)
                return [*[f"agent {number}"] * (number > 1), *steps, there]
            for step, within in links:
                others = [each for each in within if is_agent(each) and id(each) not in seen]
                seen.update(map(id, others))
                ways += [(other, [*steps, step]) for other in others]
    return []


def _within(link: object, is_agent: Callable[[object], bool]) -> list[Any]:
    return [link] if is_agent(link) else walk(link, lambda each: is_agent(each) or is_leaf(each))


def reply_to(messages: Sequence[Said], offer: Offer, shape: Schema | None, is_asking: Callable[[Any], bool]) -> Reply:
    """Of agents that run one after another, only the one that is meant gets the code."""
    dialogue = current()
    way = dialogue.model._way if dialogue else None
    if way and way.route and isinstance(there := way.route[-1], There) and not is_asking(there.agent):
        offer = Offer([tool for tool in offer.tools if tool.name != way.tool], offer.required)
    reply = offer.fitted(ask_model(offer.request(messages, shape)), shape)
    # Agents may go round with no tool.
    if dialogue and not reply.calls:
        dialogue.took_turn(reply.text)
    return reply
