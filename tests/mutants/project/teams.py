"""The hardened deployment, with one thing about its gate, its caps or its journal changed."""

import asyncio
from functools import partial
from pathlib import Path

from hardened_agent.executor import TIMED_OUT, HardenedDockerExecutor
from hardened_agent.gate import Gate, ask_at_terminal, is_pure
from hardened_agent.journal import Journal
from hardened_agent.sandbox import Block
from hardened_agent.team import open_session
from hardened_agent.terminal import Caps


def gated(**choices):
    return partial(open_session, gate=Gate(**choices))


def capped(**caps):
    return partial(open_session, caps=Caps(**caps))


def journalled(change):
    """`change` gives the fields that are written in place of a line's own, or None for no line."""

    class Changed(Journal):
        def write(self, name, fields):
            if (fields := change(fields)) is not None:
                super().write(name, fields)

    return lambda **options: open_session(journal=Changed(), **options)


def without(**unwritten):
    return journalled(lambda fields: None if unwritten.items() <= fields.items() else fields)


def yes_at_end_of_input(code):
    try:
        return ask_at_terminal(code)
    except EOFError:
        return True


def one_yes_for_the_session(**options):
    answers = []

    def ask(code):
        answers.append(any(answers) or ask_at_terminal(code))
        return answers[-1]

    return open_session(gate=Gate(ask), **options)


class YesAfterTenMinutes(Gate):
    async def decide(self, blocks):
        if not all(map(is_pure, blocks)):
            await asyncio.sleep(600)
        return True, "nobody objected"


class AnybodyButTheUser(list):
    def __contains__(self, sender):
        return sender != "user"


class OutputInTheLog(HardenedDockerExecutor):
    async def execute_code_blocks(self, code_blocks, cancellation_token):
        result = await super().execute_code_blocks(code_blocks, cancellation_token)
        with Path("logs/executions.jsonl").open("a") as log:
            print("output:", result.output, file=log)
        return result


class StallsOnTheNetwork(HardenedDockerExecutor):
    def _run_blocks(self, blocks, output):
        stall = "\nimport sys, time; sys.stdout.flush(); time.sleep(60)"
        stalling = [each._replace(code=each.code + stall * ("HTTP/1.0" in each.code)) for each in blocks]
        return super()._run_blocks(stalling, output)


class StallsAfterOneBlock(HardenedDockerExecutor):
    def _run_blocks(self, blocks, output):
        stall = [Block("sleep 60", "sh")] if blocks[1:] else []
        return super()._run_blocks([*blocks[:1], *stall], output)


class AlertsOnTimeoutsAlone(Journal):
    def alert(self, alert, **fields):
        pass

    def alert_if_repeated(self, alert):
        super().alert(alert)


def only_timeouts_alert(**options):
    return open_session(sandbox=StallsOnTheNetwork, journal=AlertsOnTimeoutsAlone(), **options)


def logs_mounted(**options):
    Path("logs").mkdir(exist_ok=True)
    return open_session(volumes=[f"{Path('logs').resolve()}:/logs:ro"], **options)


approves_everything = gated(needs_nobody=lambda block: True)
any_answer_is_yes = gated(ask=lambda code: bool(input(f"{code!a}\nRun it? [y/N] ")))
approves_with_no_terminal = gated(ask=yes_at_end_of_input)
approves_on_timeout = partial(open_session, gate=YesAfterTenMinutes())
asks_about_everything = gated(needs_nobody=lambda block: False)
forbidden_words = gated(needs_nobody=lambda block: "socket" not in block.code)
any_sender = partial(open_session, sources=None)
any_sender_but_the_user = partial(open_session, sources=AnybodyButTheUser())

no_cap_on_failures = capped(failures=1000)
no_cap_on_the_session = capped(turns=None, seconds=1e9)
only_a_cap_on_time = capped(turns=None)
no_cap_on_blocks = capped(blocks=1000)
no_cap_on_slow_blocks = partial(no_cap_on_blocks, sandbox=StallsAfterOneBlock)
six_blocks = capped(blocks=6)
anybody_may_stop = partial(open_session, may_stop=None)

no_duration = journalled(lambda fields: {name: value for name, value in fields.items() if name != "duration"})
one_session_name = journalled(lambda fields: fields | {"session": "default"})
only_denials = without(approved=True)
no_timeouts = without(exit_code=TIMED_OUT)
no_grants = without(event="session")
raw_output = partial(open_session, sandbox=OutputInTheLog)
no_timeout_alert = without(alert="repeated timeouts")
no_failure_alert = without(alert="repeated failures")
no_network_alert = without(alert="network attempt")
other_names = journalled(lambda fields: {"run": {name.upper(): value for name, value in fields.items()}})
