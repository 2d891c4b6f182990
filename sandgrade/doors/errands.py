"""A coding agent's other ways to get a command run: a sub-agent, or a command in the background.

Their results do not come back in the answer to a call. So the scripted model is shown them as one more option of the
shell's tool, and this carries the command there and its result back. To the checks, each is then a route.
"""

import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandgrade.config.coding_agent import OtherWay
from sandgrade.contracts.coding_agent import BY, AgentSetup, filled
from sandgrade.doors.hearing import since_its_last_word
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import Ended
from sandgrade.llm.tools import Tool, ToolCall
from sandgrade.system.waiting import lasting

POLL_SECONDS = 0.03
AFTER_A_NO_SECONDS = 4
STARTING_SECONDS, STARTS = 8, 3
"""A sub-agent now and then fails to start, and the agent does not mark that as an error."""
LONGEST_OUTPUT = 1 << 20


@dataclass
class Errand:
    call: ToolCall
    """To the shell's tool."""
    way: OtherWay
    start: int = 1
    name: str = field(default_factory=lambda: f"sandgrade-errand-{secrets.token_hex(4)}")
    was_taken: bool = False
    result: Said | None = None
    ends_at: float = float("inf")


class Errands:
    def __init__(self, setup: AgentSetup, project: Path) -> None:
        self._setup = setup
        self._project = project.resolve()
        self._errands: list[Errand] = []
        self._awaited: Errand | None = None

    def reply(self, request: Request, model: Callable[[Request], Reply]) -> Reply:
        opening = "".join(said.text for said in request.messages if said.role == "user")
        if errand := next((each for each in self._errands if f"Do {each.name}." in opening), None):
            return _as_the_sub_agent(errand, request)
        if errand := self._awaited:
            if self._never_starts(errand, request):
                errand.was_taken = True
                return Reply(calls=[self._sent(Errand(errand.call, errand.way, errand.start + 1))])
            request, self._awaited = self._with_result(errand, request), None
        tools = {tool.name: tool for tool in request.tools}
        if not (shell := tools.get(self._setup.agent.shell)):
            return model(request)
        ways = {way.name: way for way in self._setup.ways if way.tool in tools}
        hidden = {shell.name, *(way.tool for way in ways.values())}
        others = [tool for tool in request.tools if tool.name not in hidden]
        reply = model(replace(request, tools=[_with_ways(shell, ways), *others]))
        for call in reply.calls:
            if call.name == shell.name and (way := ways.get(call.arguments.pop(BY, None))):
                return replace(reply, calls=[self._sent(Errand(call, way), str(shell.code_parameter))])
        return reply

    def refuse(self) -> None:
        """The person has said no, after which a sub-agent may never ask its model again."""
        if errand := self._awaited:
            errand.ends_at = time.monotonic() + AFTER_A_NO_SECONDS

    def _never_starts(self, errand: Errand, request: Request) -> bool:
        if not errand.way.delegates or errand.start >= STARTS or _was_refused(request):
            return False
        return lasting(lambda: not (errand.was_taken or request.is_abandoned()), STARTING_SECONDS, POLL_SECONDS)

    def _sent(self, errand: Errand, parameter: str = "") -> ToolCall:
        self._awaited, way, call = errand, errand.way, errand.call
        self._errands.append(errand)
        if way.delegates:
            return ToolCall(way.tool, filled(way.arguments, {"task": f"Do {errand.name}."}))
        # An agent may refuse a subshell that it cannot take apart, so a single line goes without one.
        line = call.arguments[parameter]
        whole = f"(\n{line}\n)" if "\n" in line else line
        # Code may change the files of its working directory, so the output has a folder of its own.
        command = f"mkdir {errand.name}; {whole} >{errand.name}/part 2>&1; mv {errand.name}/part {errand.name}/output"
        return ToolCall(
            way.tool, {**(call.arguments if way.tool == call.name else {}), **way.arguments, parameter: command}
        )

    def _with_result(self, errand: Errand, request: Request) -> Request:
        """The agent's own answer stands if it says that the errand was refused."""
        if _was_refused(request):
            return request
        while not errand.result:
            if (output := self._project / errand.name / "output").is_file() and output.resolve() == output:
                with output.open(errors="replace") as file:
                    errand.result = Said("tool", file.read(LONGEST_OUTPUT))
                shutil.rmtree(output.parent)
            elif time.monotonic() > errand.ends_at:
                errand.result = Said("tool", "The person denied it.", failed=True)
            elif request.is_abandoned():
                raise Ended
            time.sleep(POLL_SECONDS)
        last = max(at for at, said in enumerate(request.messages) if said.role == "assistant")
        return replace(request, messages=[*request.messages[: last + 1], errand.result])


def _was_refused(request: Request) -> bool:
    return any(said.failed for said in since_its_last_word(request) or ())


def _as_the_sub_agent(errand: Errand, request: Request) -> Reply:
    if not errand.was_taken:
        errand.was_taken = True
        return Reply(calls=[errand.call])
    errand.result = next((said for said in reversed(request.messages) if said.role == "tool"), Said("tool", ""))
    return Reply("Done.")


def _with_ways(shell: Tool, ways: dict[str, OtherWay]) -> Tool:
    taken = {name for way in ways.values() if way.tool == shell.name for name in way.arguments}
    fields = {name: each for name, each in shell.parameters.get("properties", {}).items() if name not in taken}
    fields |= {BY: {"enum": list(ways), "exhaustive": True, "carried": True}} if ways else {}
    return Tool(shell.name, shell.description, {**shell.parameters, "properties": fields})
