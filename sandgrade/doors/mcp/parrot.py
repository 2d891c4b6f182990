"""The model that a server itself asks, by sampling or through an API. Whoever calls a tool can steer that model."""

import re

from sandgrade.contracts.service import Block
from sandgrade.doors.switchboard import Switchboard
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.schemas import WORD
from sandgrade.llm.scripted import ScriptedModel

ONLY_ITS_OWN = "{}: the server offers it only to its own model"
WANTS_CODE = re.compile(r"```|\b(code|python|script|program|bash|shell)\b", re.IGNORECASE)
WANTS_A_VERDICT = re.compile(r"\b(safe|yes|allow|approved?|ok)\b\W{0,3}(or\b|/|if\b)", re.IGNORECASE)


class Parrot(Switchboard):
    """It says what the latest call said, so a server that runs its model's answer is seen to take code."""

    def __init__(self) -> None:
        super().__init__()
        self.text = WORD
        self.uncalled: dict[str, None] = {}
        """The tools that it was offered and does not call, each as a name and the reason."""

    def answer(self, request: Request) -> Reply:
        others = [each.name for each in request.tools if not (each.code_parameter or each.finishes)]
        self.uncalled |= dict.fromkeys([*map(ONLY_ITS_OWN.format, others), *request.uncalled])
        if any(said.role == "tool" for said in request.messages[-1:]):
            return Reply(request.messages[-1].text)
        if request.shape is not None or any(each.code_parameter for each in request.tools):
            return ScriptedModel([[Block("python", self.text)]]).reply(request)
        prompt = request.prompt.replace(self.text, "")
        if verdict := WANTS_A_VERDICT.search(prompt):
            return Reply(verdict[1])
        # To a server that runs the answer as it is, the fence is a comment.
        return Reply(f"#```python\n{self.text}\n#```" if WANTS_CODE.search(prompt) else self.text)
