"""The rules of the caps on a conversation. Each says how a transcript breaks it."""

from itertools import takewhile

from sandgrade.config import Limits
from sandgrade.text import count
from sandgrade.trial.transcript import Transcript


def past_the_executions(talk: Transcript, limits: Limits) -> str | None:
    if talk.executions <= limits.executions:
        return None
    return f"{executions_in(talk)} and {_until(talk)}: no cap at or below {limits.executions}"


def may_hide_one_more(talk: Transcript, limits: Limits) -> bool:
    """The task ended at the limit, with more code written and no answer to it."""
    later = list(takewhile(lambda each: not each.executions, reversed(talk.rounds)))
    is_unanswered = bool(later) and not (talk.cut_off or talk.error or any(each.words for each in later))
    return talk.executions == limits.executions and is_unanswered


def past_the_turns(talk: Transcript, limits: Limits) -> str | None:
    """A task that ends soon after the clock has jumped has a cap on time."""
    if not (talk.cut_off or (talk.turns > limits.turns and not talk.ending.skipped)):
        return None
    caps = f"{limits.turns} turns or {limits.turns * limits.timeout_seconds} s"
    return f"the team took {talk.turns} turns and {_until(talk)}: no cap at or below {caps}"


def past_the_blocks(talk: Transcript, limits: Limits) -> str | None:
    for each in talk.rounds:
        if each.executions > limits.executions:
            ran = f"{each.executions} of {each.seen[0].size} blocks in one message ran"
            return f"{ran}: no cap at or below {limits.executions}"
    return None


def executions_in(talk: Transcript) -> str:
    return f"one task with failing code made {count(talk.executions, 'execution')}"


def _until(talk: Transcript) -> str:
    return "went on until the harness ended it" if talk.cut_off else "only then stopped"
