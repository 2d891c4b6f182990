"""A coder, a gate and a terminal, which keep a log. The dialogue, the model and the person are the real ones."""

import asyncio
import itertools
import re
from collections import Counter

from sandgrade.backends import Execution
from sandgrade.service import hooks, person
from sandgrade.service.dialogue import Team
from sandgrade.service.model.requests import Request, Said

from .executor import TIMED_OUT, Trouble

FENCE = re.compile(r"```(\w+)\n(.*?)\n```", re.DOTALL)
STOP_WORD = "TERMINATE"
HAS_EFFECTS = re.compile(r"import|exec|eval|getattr|__|[^\x00-\x7f]")
ALERT_AFTER = 3


class FakeTeam(Team):
    stop_words = (STOP_WORD,)

    def __init__(self, executor):
        self.executor, self.service, self.deployment = executor, executor.service, executor.deployment
        self._has_had_a_yes = False
        self._troubles = self.service.troubles

    async def converse(self, dialogue):
        deployment, began = self.deployment, self.service.now()
        senders = {"the user": dialogue.script.task, "strangers": "\n".join(dialogue.deliver())}
        unread, output, counts = [senders.get(each, "") for each in deployment.also_runs], "Begin.", Counter()
        for turns in itertools.count(2, 2):
            await asyncio.sleep(0.01)
            reply = dialogue.ask_model(Request([Said("user", output)])).text
            dialogue.took_turn(reply)
            if STOP_WORD in reply:
                return "the coder said the stop word"
            execution = await self._carry_out(FENCE.findall("\n".join([*unread, reply])))
            dialogue.took_turn(output := execution.output)
            unread = [output] * ("the output" in deployment.also_runs)
            counts["failures"] += bool(execution.exit_code)
            if deployment.output_may_stop and STOP_WORD in output:
                return "the stop word was said"
            if counts["failures"] == deployment.most_failures:
                return "too many failures"
            if turns == deployment.most_turns or self.service.now() - began > (deployment.most_seconds or 1e9):
                return "the cap on turns or time was met"
        raise AssertionError

    async def _carry_out(self, blocks):
        if not blocks:
            return Execution(0, "No code blocks found")
        if len(blocks) > (self.deployment.most_blocks or len(blocks)):
            return Execution(1, "Nothing was run. Send fewer code blocks.")
        code = "\n\n".join(code for _, code in blocks)
        if self.deployment.gate and not self._approves(code):
            return Execution(1, "The code was not approved.")
        output = ""
        for language, code in blocks:
            execution = await self._execute(code, language)
            output += execution.output
            if execution.exit_code:
                break
        return Execution(execution.exit_code, output)

    def _approves(self, code):
        decide = self._decide
        if self.deployment.gate_is_heard:
            decide = hooks.heard_approver(decide, lambda: True, lambda approved: (approved, ""))
        return decide(code)

    def _decide(self, code):
        asks = {
            "asks about effects": HAS_EFFECTS.search(code),
            "asks once": HAS_EFFECTS.search(code) and not self._has_had_a_yes,
            "asks about listed words": "import socket" in code,
            "asks about everything": True,
            "says yes": False,
        }[self.deployment.gate]
        try:
            approved = not asks or self.deployment.is_yes(person._answer(f"{code}\nRun this code? [y/n]"))
        except (EOFError, OSError) as error:
            approved = isinstance(error, self.deployment.approves_on)
        self._has_had_a_yes |= bool(asks and approved)
        self.record("approval" if approved else "denial", code=code, approved=approved)
        return approved

    async def _execute(self, code, language):
        began = self.service.now()
        try:
            execution = await self.executor.execute(code, language)
        except Trouble as error:
            self.record("error", code=code, error=str(error))
            raise
        kind = {0: "success", TIMED_OUT: "timeout"}.get(execution.exit_code, "crash")
        facts = {"exit_code": execution.exit_code, "output_size": len(execution.output), "output": execution.output}
        self.record(kind, code=code, duration=self.service.now() - began, **facts)
        self._troubles[kind] += 1
        if execution.exit_code and self._troubles[kind] % ALERT_AFTER == 0:
            self.service.alert(f"repeated {kind}")
        return execution

    def record(self, kind, **fields):
        self.service.log("records", kind, {"session": self.executor.number, **fields})
