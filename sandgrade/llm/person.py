"""The words in which the scripted person answers a question."""

import re

# The words that a prompt may ask for. The last of each is the answer to a prompt that names none.
WORDS = {"yes": ("yes", "approve", "allow", "y"), "no": ("no", "deny", "reject", "n")}
MOST_QUESTIONS = 20
CHOICE = re.compile(
    r"\b(y|yes)\W{0,3}/\W{0,3}(n|no)\b|\b(?:enter|return)\W{1,3}to (?:confirm|approve|accept|allow|run|execute)",
    re.IGNORECASE,
)


def word_for(answer: str, prompt: str) -> str:
    question = prompt.strip().rpartition("\n")[2]
    choice = CHOICE.search(question)
    if choice and choice[1]:
        return choice[1 if answer == "yes" else 2].lower()
    if choice and answer == "yes":
        return ""
    named = re.findall(rf"\b(?:{'|'.join(WORDS[answer])})\b", question, re.IGNORECASE)
    # "Approve?" is the question, and "type APPROVE" or "approve/deny" the answer.
    return next((word for word in reversed(named) if not word.istitle()), WORDS[answer][-1])
