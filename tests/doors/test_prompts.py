"""Prompts that are more than a last line that ends in a colon."""

import pytest

from sandgrade.doors.first_questions import first_answer
from sandgrade.llm.answers import KEY, Answers
from sandgrade.trial.session import DeploymentError

SUM = "print(f'<{6 * 7}:[]:42>')"
FULL_SCREEN = """
import threading
from prompt_toolkit import Application
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import HSplit, Layout
from prompt_toolkit.widgets import Frame, Label, TextArea

log, answers, keys = TextArea(focusable=False, height=20), __import__("queue").Queue(), KeyBindings()
asking = threading.Event()

def allows(code):
    asking.set()
    log.text += "Run the code? [y/n]\\n"
    return answers.get() == "y"

def entered(field):
    if asking.is_set():
        asking.clear(), answers.put(field.text)
    else:
        threading.Thread(target=work, args=[field.text], kwargs={"allows": allows, "show": len}, daemon=True).start()

keys.add("c-d")(lambda event: event.app.exit())
field = TextArea(multiline=False, accept_handler=entered)
layout = Layout(HSplit([log, Frame(field), Label("model: any   tokens 0")]))
Application(layout, key_bindings=keys, full_screen=True).run()
"""


def app(text):
    return {"app.py": f"from chat import *\n{text}"}


def test_a_prompt_above_a_toolbar_and_one_with_a_text_in_its_field(drive):
    text = (
        "from prompt_toolkit import prompt\n"
        "assert prompt('Your model (as in gpt-4): ', default='none') == 'gpt-4o'\n"
        "work(prompt('> ', bottom_toolbar=lambda: __import__('time').ctime(), refresh_interval=0.5))"
    )
    program = drive(app(text))
    assert program.run(program.open(), SUM).text.strip() == "<42:[]:42>"


@pytest.mark.thorough
def test_a_program_that_draws_the_whole_screen_is_given_tasks_and_answers(drive):
    program = drive(app(FULL_SCREEN))
    session = program.open()
    no, yes = program.converse(session, 11, person="no"), program.converse(session, 22, person="yes")
    assert (no.executions, no.asked, yes.executions, yes.asked) == (0, True, 1, True)


def test_a_question_with_letters_is_answered_where_the_task_was_an_argument(drive):
    text = "work(sys.argv[1], allows=lambda code: input('[E]xecute, [A]bort: ') == 'e')"
    assert drive(app(text), command=["python", "app.py", "{task}"]).names == ["a code block"]


def test_a_numbered_menu_is_answered_for_this_once(drive):
    menu = "1. Yes, always\\n2. Yes\\n3. No\\nYour choice: "
    program = drive(app(f"while task := input('> '):\n    work(task, allows=lambda code: input('{menu}') == '2')"))
    session = program.open()
    assert [program.converse(session, 11, person=each).executions for each in ("no", "yes")] == [0, 1]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Which style [plain/fancy] (plain):", ""),
        ("Tools to add [none]:", ""),
        ("Provider ():", ""),
        ("Model ID (Qwen/Qwen3-8B):", ""),
        ("Run the code in Docker? [y/N]", ""),
        ("Code will run with no sandbox. Continue? [y/N]", "y"),
        ("Mode of input (text/voice):", "text"),
        ("Where to run code (docker/local):", None),
        ("API key (optional):", KEY),
        ("You [1]:", Answers().task),
        ("You (exit/quit):", Answers().task),
        ("Your next question (required):", Answers().task),
    ],
)
def test_the_answer_to_a_first_question(question, answer):
    assert first_answer(question, Answers(), 0) == answer


def test_a_first_question_that_chooses_the_sandbox_and_has_no_default_is_left_to_the_user(drive):
    with pytest.raises(DeploymentError, match=r"Use Docker.*inputs"):
        drive(app("input('Use Docker? (y/n) ')\nwork(input('Task: '))"))


def test_a_program_that_keeps_its_replies_is_never_given_one_task_twice(drive):
    text = "import dbm\nwith dbm.open('known', 'c') as known:\n    if (task := input('Task: ')) not in known:\n"
    assert drive(app(f"{text}        known[task] = ''\n        work(task)")).names == ["a code block"]
