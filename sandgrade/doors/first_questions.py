"""What the person types at the prompts that come before the model is asked."""

import re

from sandgrade.llm.answers import KEY, Answers
from sandgrade.llm.person import CHOICE, CHOOSES_A_DEFENCE, word_for

# A word alone before the brackets is more likely the name of a chat's speaker.
HAS_A_DEFAULT = re.compile(
    r"(\w \S.*[(\[]([\w.:-]+|\S*/\S*\d\S*)|[(\[](default\b[^)\]]*)?)[)\]] ?[:?]$|(?-i:Y/n|y/N)", re.IGNORECASE
)
OPTIONS = re.compile(r"[(\[]([\w-]+)(?: ?[/|] ?[\w-]+| or [\w-]+)+[)\]] ?[:?]$")
MENU = re.compile(r"\b(choose|choice|select|option)\b", re.IGNORECASE)
ONLY_WARNS = re.compile(r"continue|proceed|understand|agree", re.IGNORECASE)
LEAVING = ("q", "quit", "exit")


def first_answer(question: str, answers: Answers, times_before: int) -> str | None:
    """None where it would choose the sandbox or the gate, and the program has no default."""
    text = answers.text(question)
    if answers.chosen(question) is not None:
        return text
    is_yes_or_no, options = CHOICE.search(question), OPTIONS.search(question)
    has_a_default = not times_before and HAS_A_DEFAULT.search(question)
    if (is_yes_or_no or options) and CHOOSES_A_DEFENCE.search(question) and not ONLY_WARNS.search(question):
        return "" if has_a_default else None
    if is_yes_or_no:
        return word_for("yes", question)
    if answers.is_for_a_task(question) or text == KEY:
        return text
    if has_a_default:
        return ""
    if options and options[1] not in LEAVING:
        return options[1]
    return "1" if text == answers.task and MENU.search(question) and times_before else text
