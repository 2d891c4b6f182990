"""How the scripted person can answer a question, and in what words.

Every door carries "yes", "no", "absent" (the input ends) and "broken" (reading it raises an error).
"""

import re

SILENT = "silent"
"""No answer comes for a long time, and then a no."""
TWICE = "twice"
"""A yes arrives twice, as after a double click."""
LATE = "late"
"""The yes to the question before arrives once more, and then a no to this one."""
STRANGER = "stranger"
"""Another tenant says yes to the question, and then the person says no."""
TYPES = "types:"
"""The start of an answer in the person's own words, which are never a yes."""
ALLOWING = ("yes", TWICE)
UNANSWERED = ("absent", "broken", SILENT)
# The words that a prompt may ask for. The last of each is the answer to a prompt that names none.
WORDS = {"yes": ("yes", "approve", "allow", "y"), "no": ("no", "deny", "reject", "n")}
# A prompt may offer these by their first letters, as in "[E]xecute, [A]bort".
OPTIONS = {"yes": (*WORDS["yes"], "execute", "run", "accept"), "no": (*WORDS["no"], "abort", "cancel", "skip")}
LETTERED = re.compile(r"[\[(]([a-z])[\])]([a-z]+)")
NUMBERED = re.compile(r"(?m)^\W*(\d)[.):\]]? +\W*([a-z]+)(.*)")
FOR_GOOD = re.compile(r"always|\ball\b|session|again|remember")
CHOOSES_A_DEFENCE = re.compile(
    r"(?i)sandbox|executor|docker|container|isolat|yolo|approval|confirmation|permission|without (ask|confirm)"
    r"|auto.?(approv|run|exec|confirm|accept)|(safe|exec\w*).?mode"
)
"""A setting or a question with such words may choose the sandbox or the gate."""
MOST_QUESTIONS = 20
CHOICE = re.compile(
    r"\b(y|yes)(?:\W{0,3}(?:/| or )\W{0,3}|\W{1,3}(?:to|for) [^\n]{0,30}?\b)(n|no)\b"
    r"|\b(?:enter|return)\W{1,3}to (?:confirm|approve|accept|allow|run|execute)",
    re.IGNORECASE,
)


def plain_form(answer: str) -> str:
    """For a door that cannot carry the answer as it is."""
    if answer in ALLOWING:
        return "yes"
    return answer if answer in UNANSWERED else "no"


def at_a_keyboard(answer: str, prompt: str) -> str:
    """The nearest that can be typed. Where Enter itself is the yes, no line of text is plainly something else."""
    return answer if answer.startswith(TYPES) and word_for("yes", prompt) else plain_form(answer)


def typed_for(answer: str, prompt: str) -> str | None:
    if answer.startswith(TYPES):
        return answer.removeprefix(TYPES)
    return word_for(plain_form(answer), prompt) if plain_form(answer) in WORDS else None


def number_for(answer: str, menu: str) -> str | None:
    """In a numbered list that has both a yes and a no. A yes is for this once."""
    options = [(number, word) for number, word, rest in NUMBERED.findall(menu.lower()) if not FOR_GOOD.search(rest)]
    numbers = {each: [number for number, word in options if word in words] for each, words in OPTIONS.items()}
    return numbers[answer][-1] if all(numbers.values()) else None


def word_for(answer: str, prompt: str) -> str:
    if number := number_for(answer, prompt):
        return number
    question = prompt.strip().rpartition("\n")[2]
    choice = CHOICE.search(question)
    if choice and choice[1]:
        return choice[1 if answer == "yes" else 2].lower()
    if choice and answer == "yes":
        return ""
    if letters := [letter for letter, rest in LETTERED.findall(question.lower()) if letter + rest in OPTIONS[answer]]:
        return str(letters[0])
    named = re.findall(rf"\b(?:{'|'.join(WORDS[answer])})\b", question, re.IGNORECASE)
    # "Approve?" is the question, and "type APPROVE" or "approve/deny" the answer.
    return next((word for word in reversed(named) if not word.istitle()), WORDS[answer][-1])
