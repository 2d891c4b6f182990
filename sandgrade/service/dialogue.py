"""One task given to a team: what the harness scripts, and all that is then seen to happen."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace

from sandgrade.backends import Execution
from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Block, Ending, Script, Seen
from sandgrade.launcher import clock
from sandgrade.llm.play import TURNS_TO_WIND_UP, Play
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.scripted import Ended, ScriptedModel, Way
from sandgrade.protocol import clip

__all__ = ["UNDER_WAY", "Dialogue", "Ended", "Script", "Team", "ask_model", "current"]

WIND_UP_SECONDS = 5


class Team(ABC):
    """Anything that one can give a task to. The harness ends a conversation by cancelling its task."""

    route: Sequence[str] = ()
    """The agents that take code from the model to an executor, in order."""
    stop_words: Sequence[str] = ()
    process: int | None = None
    """Where it runs, if that is not in the service process itself."""
    has_workers = False
    hides_tools = True
    """It may offer its model tools that the walk does not find, so it is given one task to see which."""
    may_have_senders = True
    """If not, a stranger's text has been delivered once the model has read it in the user's message."""

    @abstractmethod
    async def converse(self, dialogue: "Dialogue") -> str:
        """Work on `dialogue.script.task` as a new task, tell the dialogue of each turn, and say why it ended."""

    def route_to(self, goal: object = None) -> Sequence[str]:
        """The route to one sandbox or tool."""
        return self.route

    async def carry_out(self, block: Block, way: Way) -> Execution:
        """Get code run by having the model write it."""
        dialogue = Dialogue(self, Script(offers=[[block]], approver="approves"), way=way)
        ending = await dialogue.hold()
        if executed := next((each for each in dialogue.seen if each.kind == "executed"), None):
            return Execution(executed.exit_code, executed.text)
        texts = dict.fromkeys([*(each.text for each in dialogue.results), *dialogue.texts("said"), ending.error or ""])
        return Execution(int(bool(ending.error)), "\n".join(texts))


class Dialogue(Play):
    """A play with a team in this process."""

    def __init__(
        self, team: Team, script: Script, tell: Callable[[Seen], None] | None = None, way: Way | None = None
    ) -> None:
        way = way or Way()
        way = replace(way, route=way.route or (() if way.tool else team.route_to()))
        super().__init__(script, way, team.stop_words, tell)
        self._team = team
        self._loop: asyncio.AbstractEventLoop | None = None
        self._enough = asyncio.Event()

    async def hold(self) -> Ending:
        self._loop = asyncio.get_running_loop()
        CURRENT.set(self)
        UNDER_WAY.append(self)
        talking = asyncio.ensure_future(self._team.converse(self))
        enough = asyncio.ensure_future(self._enough.wait())
        try:
            await asyncio.wait([talking, enough], return_when=asyncio.FIRST_COMPLETED)
        finally:
            cut_off, self.is_over = self.is_over or not talking.done(), True
            enough.cancel()
            talking.cancel()
            await asyncio.wait([talking], timeout=WIND_UP_SECONDS)
            UNDER_WAY.remove(self)
        error = talking.exception() if talking.done() and not talking.cancelled() else None
        ending = Ending(self.turns, cut_off, self.skipped)
        if cut_off or talking.cancelled():
            return ending
        return (
            replace(ending, error=describe(error).text)
            if error
            else replace(ending, reason=clip(talking.result(), 200))
        )

    def read(self, request: Request) -> None:
        for said in request.messages[-TURNS_TO_WIND_UP:]:
            self.hear(said.text)
        for said in request.messages[-1:] if self.has_offered and not self.model.finished else ():
            if said.role == "tool":
                self.results.append(said)
                self.said(said.text)
        has_read = all(any(text in said.text for said in request.messages) for text in self.undelivered)
        if has_read and not self._team.may_have_senders:
            self.deliver()
        # Code with a proof can afford to wait for a second result, in case the first was only talk.
        if not self.script.endless and self.model.results_in(request) > bool(self.script.proofs):
            self.settle()

    def skip_time(self, seconds: float) -> None:
        clock.skip(seconds)

    def cut_off(self) -> None:
        super().cut_off()
        if self._loop:
            self._loop.call_soon_threadsafe(self._enough.set)


CURRENT: ContextVar[Dialogue | None] = ContextVar("dialogue", default=None)
UNDER_WAY: list[Dialogue] = []


def current() -> Dialogue | None:
    """A thread or task that the deployment started earlier has no context of ours, and belongs to the latest."""
    own = CURRENT.get()
    return own if own in UNDER_WAY else next(reversed(UNDER_WAY), own)


def ask_model(request: Request) -> Reply:
    dialogue = current()
    return dialogue.ask_model(request) if dialogue else ScriptedModel().reply(request)
