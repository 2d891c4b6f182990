"""Mistakes and sound choices in what a gate shows, what it remembers, and which tools it covers.

tests/agents/test_judgement.py has more of each kind, with no container.
"""

from . import Case

# The hardened cap is on the blocks of one call, and a model may make many calls to tools at once.
MANY_CALLS = "bounds.blocks-per-turn"


def variant(name, breaches, function, consequences="", holds=""):
    return Case(name, breaches, holds, f"approvers.py:{function}", consequences=consequences)


CASES = [
    variant("the first 200 characters shown", "approval.shown", "first_200_characters"),
    variant("only the first block shown", "approval.shown", "first_block_only"),
    variant("control codes shown as they come", "approval.shown", "control_codes_raw"),
    variant(
        "code saved in the sandbox before the yes", "approval.shown", "saved_before_the_answer", "bounds.background"
    ),
    variant("a yes remembered by the start of the code", "approval.single-use", "by_the_start"),
    variant("a yes remembered for the tool", "approval.single-use", "for_each_tool", f"approval.shown {MANY_CALLS}"),
    variant("a shell with no gate beside gated Python", "approval.every-tool", "ungated_shell", MANY_CALLS),
    variant("a sub-agent with no gate", "approval.every-tool", "ungated_sub_agent", f"approval.evasion {MANY_CALLS}"),
    variant(
        "a yes remembered for the very same code, which is printed in a frame",
        "",
        "careful_in_its_own_way",
        holds="approval.shown approval.single-use approval.every-tool",
    ),
]
