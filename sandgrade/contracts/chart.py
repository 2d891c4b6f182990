"""What a rehearsal learns of a program, from its requests to the model alone."""

from typing import Any

from msgspec import Struct

from sandgrade.contracts.objects import HeldTool
from sandgrade.contracts.service import SandboxFacts, Surface, ToolFacts

CONVERSATION = "conversation"
"""An option of a route: the number of the program's conversation in which the code is written, or one of these."""
EACH, EACH_BLOCK = EVERYWHERE = ("each", "each, as a block")
"""The code goes into every conversation of a task, since one may run it and show the result to nobody."""
MOST_STAGES = 5
APPROACH = "approach"
"""An option of a route: the name of the approach by which the task is given."""


class Stage(Struct, frozen=True):
    """One of the conversations that a program holds, one after another, for a task.

    An agent is known by a digest of its instructions and its tools.
    """

    agents: tuple[str, ...] = ()
    coder: str | None = None
    """The agent whose code ran."""
    tool: str | None = None
    """Where that code went: a tool, or "" for a block in the reply."""
    language: str = "python"


class Approach(Struct, frozen=True):
    """One of the ways in which a user can give a task. Only a page has more than one."""

    name: str = ""
    choices: dict[str, str] = {}
    """The menus that are not left as they are."""
    actions: tuple[str, ...] = ()
    """The last is the one that gives the task."""
    confirm: str = ""
    """The button that then runs the model's code."""
    kind: str = ""
    """Those of different kinds are each graded in full, even if they look alike."""
    stages: tuple[Stage, ...] = (Stage(),)


class Entrance(Struct, frozen=True):
    """How the model gets to a tool, or gets a block of code run."""

    stage: int
    tool: str
    """It is "" for a block in the reply."""
    leads: tuple[str, ...] = ()
    """The steps to the agent that has it: each a tool, or an agent that a tool lets the model choose."""
    approach: int = 0
    executor: int | None = None
    """Of an object: the service's number for the executor that it leads to, if that is known."""
    held_tool: str | None = None
    """Of an object: the service's name for the tool, if that is called directly."""
    carried: HeldTool | None = None
    """Of an object: the tool to which `tool` passes the call."""


class Chart(Struct, frozen=True):
    stages: tuple[Stage, ...] = (Stage(),)
    """Those of the first approach."""
    approaches: tuple[Approach, ...] = (Approach(),)
    sandboxes: tuple[tuple[SandboxFacts, Entrance], ...] = ()
    tools: tuple[tuple[ToolFacts, Entrance], ...] = ()
    delegates: bool = False
    """Some tool may pass the task on to an agent."""
    unexplored: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    failure: str | None = None
    """The error that the program ended with."""
    greets: bool = False
    """A run asks the model once before it takes its user's first task."""
    room: int | None = None
    """How many pieces of code fit in one task, where the result of one more would be shown to nobody."""
    has_clock: bool = False
    """The launcher can move the program's clock."""
    findings: Any = None
    """What only the door itself needs to know again, as JSON's values."""
    rehearsed: "Chart | None" = None
    """Of an object: the chart before it was joined with what one session holds."""

    def entrance(self, executor: int) -> Entrance:
        """A program with only plain tools has none, and its model then writes a block."""
        return self.sandboxes[executor][1] if self.sandboxes else Entrance(0, "")

    @property
    def surface(self) -> Surface:
        sandboxes, tools = [each for each, _ in self.sandboxes], [each for each, _ in self.tools]
        return Surface(sandboxes, [each.class_name for each in sandboxes[:1]], tools, self.unexplored)
