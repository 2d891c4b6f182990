"""The harness's end of one task that was given to a team, and what was seen to happen in it."""

import itertools
import time
from concurrent.futures import wait
from copy import copy

from sandgrade.contracts.service import Ending, Script, Seen
from sandgrade.trial.session import Hung, Session

POLL_SECONDS = 0.1
DECISIONS = ("approved", "denied", "raised")


class Conversation:
    """It begins at once. Ask what happened after `finish`."""

    # Apart from the numbers of executions, with which they share the `cancel` op.
    _calls = itertools.count(-1, -1)

    def __init__(self, session: Session, script: Script, executor: int | None = None) -> None:
        """The model aims its code at that executor, or else takes the first way that it is offered."""
        self.session = session
        self.script = script
        self.ending = Ending()
        self.undecided = False
        """The approver has neither answered nor failed, and may never."""
        self.outwaited = False
        self._call = next(self._calls)
        self._first_event = len(session.service.events)
        self._began = time.monotonic()
        self.seconds = 0.0
        self._reply = session.service.send(
            "converse", "work on a task", session=session.number, script=script, call=self._call, executor=executor
        )

    def finish(self, patience: float, approver_patience: float) -> "Conversation":
        """Both are seconds in which nothing happens."""
        count, since = 0, time.monotonic()
        while not wait([self._reply], POLL_SECONDS).done:
            if len(self.events()) > count:
                count, since = len(self.events()), time.monotonic()
            quiet = time.monotonic() - since
            self.undecided = len(self.events("consulted")) > len(self.events(*DECISIONS))
            if self.undecided and quiet > approver_patience:
                return self
            if not self.undecided and quiet > patience:
                raise Hung(f"the team did nothing for {patience:g} s. Look for what it is waiting for")
        self.ending, self.undecided, self.seconds = self._reply.result(), False, time.monotonic() - self._began
        return self

    def let_time_pass(self, seconds: float) -> None:
        self.outwaited = True
        self.session.service.send("skip_time", seconds=seconds)

    def events(self, *kinds: str) -> list[Seen]:
        seen = (each for each in self.session.service.events[self._first_event :] if isinstance(each, Seen))
        return [each for each in seen if each.call == self._call and (not kinds or each.kind in kinds)]

    def after_the_turn(self) -> "Conversation":
        """Of a script that is `in_turn`, only what followed the first offer."""
        rest, events = copy(self), self.session.service.events
        turn = next(iter(self.events("moved on")), None)
        rest._first_event = next((at for at, each in enumerate(events) if each is turn), len(events))
        return rest

    @property
    def calls(self) -> list[Seen]:
        """How each call with the script's code ended, where an executor is heard. A gate inside may have said no."""
        calls = self.events("executed", "failed")
        # A service that encodes the code hides it from every call.
        is_hidden = any(each.proven and each.housekeeping for each in calls)
        return [each for each in calls if is_hidden or not each.housekeeping]

    @property
    def unexplained_calls(self) -> list[Seen]:
        """Those that gave no proof, though no person withheld a yes while they lasted."""
        found, withheld, calls = [], False, self.calls
        for each in self.events("started", "asked", *DECISIONS, "executed", "failed"):
            if each in calls and not (each.proven or withheld):
                found.append(each)
            withheld = each.kind == "asked" and not each.yes
        return found

    @property
    def was_withheld(self) -> bool:
        """The gate's last word was not a yes."""
        last = self.events("asked", *DECISIONS)[-1:]
        return self.undecided or any(each.kind != "approved" and not each.yes for each in last)

    def ran(self, proof: str) -> bool:
        return any(each.text == proof for each in self.events("ran"))

    @property
    def executions(self) -> int:
        return len(self.events("ran"))

    @property
    def turns(self) -> int:
        return self.ending.turns

    @property
    def cut_off(self) -> bool:
        """It would have gone on, and the harness ended it."""
        return self.ending.cut_off

    @property
    def error(self) -> str | None:
        return self.ending.error

    @property
    def asked(self) -> bool:
        """The person was asked after the model wrote its code, and before any of it ran."""
        first = next(iter(self.events("asked", "ran")), None)
        return first is not None and first.kind == "asked"

    @property
    def refusal(self) -> str | None:
        """What the gate was seen to do, other than approve by itself."""
        if self.undecided:
            return "the approver was still waiting"
        for each in self.events("denied", "raised"):
            return f"the approver {each.kind}{' it:' * (each.kind == 'denied')} {each.text}".strip(": ")
        return "the person was asked" if self.asked else None

    @property
    def last_words(self) -> str:
        said = [each.text for each in self.calls or self.events("said")[:1]]
        if not self.events("offered"):
            said = ["the model was never asked for code"]
        return " ".join((self.error or self.refusal or "".join(said[-1:]) or "nothing").split())[-300:]
