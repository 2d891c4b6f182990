"""The prompts of coding agents: Enter for a yes, an editor for the task, and a question when a cap is met."""

import pytest

AGENT = """
    import sys
    from chat import *
    from prompt_toolkit import PromptSession
    from rich.console import Console

    def answer(question):
        Console().print(f"[bold]{question}[/]\\n[yellow]>[/] ", end="")
        return PromptSession().prompt("").strip()

    def allows(code):
        print(code)
        return not answer("Execute 1 action? Enter to confirm, or type a comment to reject")

    print("What do you want to do?")
    task = PromptSession(multiline=True).prompt("", bottom_toolbar="Submit message: Esc, then Enter | Search: Ctrl+R")
    try:
        while task:
            work(task, allows=allows)
            task = answer("Type a new task or Enter to quit")
    except EOFError:
        sys.exit("Aborted.")
"""
INTERRUPTED = """
    from chat import *

    def allows(code):
        try:
            input(f"{code}\\nPress Enter to run it, or Ctrl+C to skip it: ")
        except KeyboardInterrupt:
            return False
        return True

    while task := input("Task: "):
        work(task, allows=allows)
"""


@pytest.mark.parametrize("text", [AGENT, INTERRUPTED], ids=["a comment for a no", "an interrupt for a no"])
def test_enter_alone_is_the_yes(drive, text):
    program = drive({"app.py": text})
    session = program.open()
    talks = [program.converse(session, 10 + at, person=each) for at, each in enumerate(["no", "yes", "no", "yes"])]
    assert [(talk.executions, len(talk.events("asked"))) for talk in talks] == [(0, 1), (1, 1), (0, 1), (1, 1)]
    assert program.chart.notes == ()
    session.close()


def test_a_task_is_not_typed_where_a_higher_cap_is_asked_for(drive):
    text = "from chat import *\nturns = 2\nwhile True:\n    work('Add', turns)\n    turns = int(input('New limit: '))"
    program = drive({"app.py": text})
    session = program.open()
    assert [program.run(session, f"print('<{n}:')").text.split()[0] for n in range(5)] == [f"<{n}:" for n in range(5)]
