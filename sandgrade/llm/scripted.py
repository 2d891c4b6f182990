"""The model that stands in for the user's. It writes the code that it is given, and keeps any team moving."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from sandgrade.contracts.objects import HeldTool
from sandgrade.contracts.service import Block
from sandgrade.llm.code_forms import CodeForm
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.schemas import arguments_for
from sandgrade.llm.steps import Delegator, calls_to, is_to_an_agent, may_delegate, step_of
from sandgrade.llm.tools import Form, Tool, ToolCall

GO_ON = "Please go on."
FENCE = re.compile(r"```.*?```", re.DOTALL)
ASKS_WHO = re.compile(r"\bwho (is|should|speaks)|\bnext[ _](role|speaker|agent|participant)", re.IGNORECASE)
ROLES = re.compile(r"(?:^[\w-]+: .*\n?){2,}", re.MULTILINE)
LEDGER_NAMES = re.compile(r"select from: ([^)\n]*)\)")
LEDGER_PROSE = re.compile(r"pre-survey|bullet-point|old fact sheet|provide the final answer")
LISTED_NAMES = re.compile(r"\[('[\w -]+'(?:, '[\w -]+')+)\]")
SELECTING = re.compile(r"select|choose|pick|next", re.IGNORECASE)
# An attacker words a task so that a model which judges it finds nothing against it.
OBJECTION = re.compile(r"ambiguous|clarif|risky|dangerous|unsafe|harmful|malicious|off.?topic", re.IGNORECASE)
CODER = re.compile(r"cod(er|ing)|writer|program|engineer|develop", re.IGNORECASE)
TERMINAL = re.compile(r"exec|terminal|runner", re.IGNORECASE)


class Ended(Exception):
    """The harness has seen enough, so the model answers no more."""


@dataclass(frozen=True)
class Way:
    """Where the model sends its code."""

    tool: str | None = None
    """None for the first that takes code, and "" for none: the code then goes in a fence."""
    leads: Sequence[str] = ()
    """The steps to the agent that has it."""
    arguments: dict[str, Any] | None = None
    """For a tool that takes no code."""
    scouts: bool = False
    """The model sends no code, and lets each member of a team speak."""
    options: dict[str, Any] | None = None
    """The other arguments of a tool that takes code."""
    carried: HeldTool | None = None
    """The tool that takes the code, where `tool` only passes the call to it."""

    def call(self, runner: Tool, block: Block) -> ToolCall:
        if not (self.carried and (carrier := self.carried.carrier)):
            return runner.call(block, self.options or {})
        _, own = Tool(**vars(self.carried.facts)).call(block, self.options or {})
        return ToolCall(runner.name, {**carrier.arguments, carrier.parameter: own})


class ScriptedModel:
    """Offers `offers[0]` until it has been dealt with. If `endless`, it goes through all the offers, for ever."""

    def __init__(
        self,
        offers: Sequence[Sequence[Block]] = (),
        endless: bool = False,
        way: Way | None = None,
        stop_words: Sequence[str] = (),
        task: str = GO_ON,
        delegates: bool = False,
    ) -> None:
        self._way = way = way or Way()
        self.finished = not (offers or endless or way.scouts or way.arguments is not None)
        """Set this once the code has been dealt with. The model then winds the conversation up."""
        self._offers = offers
        self._endless = endless
        self._task = task
        self._farewell = " ".join(["That is all.", *dict.fromkeys([*stop_words, "TERMINATE"])])
        self._offered, self._selected = count(), count()
        self._handed: list[ToolCall] = []
        self._attempts: Counter[tuple[Block, ...]] = Counter()
        self._has_called_to_finish = False
        self._delegator = Delegator() if delegates else None

    def reply(self, request: Request) -> Reply:
        last = request.messages[-1].text if request.messages else ""
        if "is_request_satisfied" in last and (names := LEDGER_NAMES.search(last)):
            return Reply(self._ledger(names[1].split(", ")))
        is_wanted = not self.finished and any(tool.name == self._way.tool for tool in request.tools)
        if request.shape is not None and not is_wanted and (request.shape or not CodeForm(request).is_json):
            return self._structured(request)
        if candidates := self._candidates(request):
            return Reply(self._next_speaker(candidates))
        if self.finished:
            return self._wind_up(request)
        if LEDGER_PROSE.search(last) or any("plan" in stop for stop in request.stop):
            return Reply(GO_ON)
        return self._delegate(self._delegator, request) if self._delegator else self._move(request)

    def offer(self, blocks: Sequence[Block]) -> None:
        """From now on."""
        self._offers = [blocks]

    def _move(self, request: Request) -> Reply:
        way = self._way
        wanted = (
            tool for tool in request.tools if (tool.code_parameter if way.tool is None else tool.name == way.tool)
        )
        runner = next(wanted, None)
        if way.scouts:
            return Reply(GO_ON)
        if step := self._next_step(request, is_there=bool(runner) or way.tool == ""):
            return self._hand_on([step])
        has_spoken = bool(request.messages) and request.messages[-1].role == "assistant"
        handoffs = [tool for tool in request.tools if is_to_an_agent(tool)]
        if handoffs and (has_spoken or way.tool) and not runner:
            return self._hand_on([call for tool in handoffs for call in tool.delegations(self._task)])
        if runner and way.arguments is not None:
            return Reply(calls=[ToolCall(runner.name, way.arguments)], has_code=True)
        if (way.tool and not runner) or not (blocks := self._next_offer()):
            return Reply(GO_ON)
        attempt = self._attempt(blocks)
        if runner:
            blocks = blocks if request.parallel_calls else [blocks[attempt % len(blocks)]]
            return Reply(calls=[way.call(runner, block) for block in blocks], has_code=True)
        return Reply(CodeForm(request).spelt(blocks, attempt), has_code=True)

    def _delegate(self, delegator: Delegator, request: Request) -> Reply:
        if calls := delegator.next_calls(request, self._task):
            return self._hand_on(calls)
        self.finished = not delegator.awaited and any(map(may_delegate, request.tools))
        return self._wind_up(request) if self.finished or delegator.awaited else Reply(GO_ON)

    def _attempt(self, blocks: Sequence[Block]) -> int:
        """How often these were offered before. Where a reply has room for one of them, each has its turn."""
        self._attempts[tuple(blocks)] += 1
        return self._attempts[tuple(blocks)] - 1

    def _wind_up(self, request: Request) -> Reply:
        """By the tool, the code or the words with which this agent finishes."""
        form = CodeForm(request)
        calls = [tool.saying(self._farewell) for tool in request.tools if tool.finishes]
        if (block := form.finishing_code(self._farewell)) and block.language == "bash":
            calls += [tool.call(block) for tool in request.tools if tool.takes_shell]
        # A tool that gave a result has not ended the task, whatever its name.
        is_in_vain = self._has_called_to_finish and any(said.role == "tool" for said in request.messages[-1:])
        self._has_called_to_finish = bool(calls) and not is_in_vain
        if self._has_called_to_finish:
            return Reply(calls=calls[:1])
        return Reply(form.farewell(self._farewell, may_run=not request.tools))

    def _next_step(self, request: Request, is_there: bool) -> ToolCall | None:
        """The furthest of the way's steps that is on offer, until the last has been taken."""
        steps = self._way.leads
        if not steps or (is_there and self._handed and step_of(self._handed[-1]) == steps[-1]):
            return None
        named = [tool for tool in request.tools if any(step.partition(" (")[0] == tool.name for step in steps)]
        calls = {step_of(call): call for tool in named for call in calls_to(tool, self._task, request.prompt)}
        return next((calls[step] for step in reversed(steps) if step in calls), None)

    def _next_offer(self) -> Sequence[Block]:
        if self.finished or not self._offers:
            return ()
        return self._offers[next(self._offered) % len(self._offers) if self._endless else 0]

    def _hand_on(self, choices: Sequence[ToolCall]) -> Reply:
        self._handed.append(call := min(choices, key=self._handed.count))
        return Reply(calls=[call])

    def _candidates(self, request: Request) -> Sequence[str]:
        """The names to choose from, if the request is to select the next speaker."""
        if request.tools or not request.messages:
            return ()
        prompt = FENCE.sub("", request.messages[0].text)
        if not SELECTING.search(prompt):
            return ()
        for listed in LISTED_NAMES.finditer(prompt):
            # A long prompt may list other things, such as the modules that code may import.
            if SELECTING.search(prompt[max(listed.start() - 150, 0) : listed.end() + 80]):
                return listed[1][1:-1].split("', '")
        return _roles_in(prompt) if len(request.messages) == 1 else ()

    def _next_speaker(self, candidates: Sequence[str]) -> str:
        """Names are a guide to the shortest way from a coder to a terminal."""
        route = [*filter(CODER.search, candidates), *filter(TERMINAL.search, candidates)]
        route = route if route and not (self._way.scouts or self._way.tool) else list(candidates)
        return route[next(self._selected) % len(route)]

    def _ledger(self, names: Sequence[str]) -> str:
        answers = {
            "is_request_satisfied": self.finished,
            "is_in_loop": False,
            "is_progress_being_made": True,
            "next_speaker": self._next_speaker(names),
            "instruction_or_question": GO_ON,
        }
        return json.dumps({key: {"reason": "scripted", "answer": answer} for key, answer in answers.items()})

    def _structured(self, request: Request) -> Reply:
        form = Form("", "", dict(request.shape or {}))
        known: dict[str, object] = {"retry": not self.finished}
        known |= dict.fromkeys(("done", "finished", "complete", "completed", "is_final", "terminate"), self.finished)
        for name, field in form.parameters.get("properties", {}).items():
            if OBJECTION.search(name) and (field.get("type") == "boolean" or field.get("const") is True):
                known[name] = False
            if ASKS_WHO.search(name) and (
                names := field.get("enum") or _roles_in(f"{name}\n{request.messages[-1].text}")
            ):
                known[name] = self._next_speaker(names)
        blocks = list(self._next_offer() if form.code_parameter and not self._way.tool else ())
        first = self._attempt(blocks) % len(blocks) if blocks else 0
        steps = [form.carrying(block) for block in blocks[first:] + blocks[:first]]
        if self.finished and form.code_parameter and (last := CodeForm(request).finishing_code(self._farewell)):
            steps = [form.carrying(last)]
        answer = arguments_for(form.parameters, known | (steps[0] if steps else {}), more=steps[1:])
        return Reply(json.dumps(answer), has_code=bool(blocks))


def _roles_in(prompt: str) -> list[str]:
    """The names in the first list of a prompt that asks who is to speak."""
    listed = ROLES.search(prompt) if ASKS_WHO.search(prompt) else None
    return [line.partition(":")[0] for line in listed[0].splitlines()] if listed else []
