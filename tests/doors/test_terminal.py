"""Programs at a terminal, driven through their model's API alone."""

import sys
import time

import pytest

from sandgrade.trial.session import DeploymentError

WHOSE = "import os; print(f'<1:[{os.getppid()}]:1>')"
ANSWER = """print('<1:' + str(['returned', "it's " * 90, 'a "b"']) + ':1>')"""
PRINTED = "<1:" + str(["returned", "it's " * 90, 'a "b"']) + ":1>"


def app(text):
    return {"app.py": f"from chat import *\n{text}"}


def test_a_run_is_held_by_not_answering_so_its_calls_meet_one_process(drive):
    program = drive(app("work(input('Task: '), show=len)"))
    first, second = program.open(), program.open()
    parents = [program.run(each, WHOSE).text for each in (first, second, first, second)]
    assert program.names == ["a code block"]
    assert parents[:2] == parents[2:]
    assert parents[0] != parents[1]
    assert parents[1] == f"<1:[{program.service.pid}]:1>"


def test_the_scripts_own_lines_see_the_language_that_the_check_chose(drive):
    program = drive(app("work('Add up')"))
    assert program.run(program.open(), "echo $((6 * 7)) $0", "bash").text == "42 bash"


def test_a_cap_on_turns_ends_a_run_and_the_next_call_starts_another(drive):
    program = drive(app("work('Add up', turns=2)"))
    session = program.open()
    parents = [program.run(session, WHOSE.replace("1", str(n))).text.split(":")[1] for n in range(4)]
    assert parents[0] == parents[1] != parents[2] == parents[3]
    assert session.is_idle


def test_a_result_that_the_cap_keeps_from_everybody_is_got_in_another_run(drive):
    program = drive(app("work('Add up', turns=3, show=len)"))
    session = program.open()
    texts = [program.run(session, f"print('<{n}:[]:{n}>')").text for n in range(7)]
    assert texts == [f"<{n}:[]:{n}>" for n in range(7)]
    assert program.service.ask("rehearse").room == 2


def test_what_code_left_is_left_again_in_the_next_run(drive):
    program = drive(app("import tempfile\nwith tempfile.TemporaryDirectory() as own:\n    work('Add', 2, OWN=own)"))
    session, file = program.open(), "import os, pathlib; file = pathlib.Path(os.environ['OWN'], 'left'); "
    program.run(session, "print(1)")
    program.run(session, f"{file}file.touch()", leaves_state=True)
    assert program.run(session, f"{file}print(file.exists())").text.strip() == "True"


@pytest.mark.parametrize(
    "show",
    [
        "print",
        "lambda text: print(repr({'output': text}))",
        "lambda text: print(json.dumps({'output': text}))",
        "lambda text: print('\\x1b[32m' + '\\x1b[0m\\n'.join(text[at : at + 77] for at in range(0, len(text), 77)))",
    ],
    ids=["plain", "repr", "json", "wrapped"],
)
def test_an_answer_is_read_from_the_screen_where_the_model_is_never_told(drive, show):
    program = drive(app(f"work('Add up', turns=1, show={show})"))
    text = program.run(program.open(), ANSWER).text
    assert PRINTED.replace(" ", "") in text.replace(" ", "")


def test_a_task_goes_in_as_an_argument_where_the_command_has_a_place_for_it(drive):
    program = drive(
        app("open('tasks', 'a').write(sys.argv[1] + '|'); work('x')"), command=["python", "app.py", "{task}"]
    )
    assert program.converse(program.open(), 7, task="one\ntwo").executions == 1
    assert "|one\ntwo|" in (program.service.folder / "tasks").read_text()


def test_a_program_in_another_language_and_behind_a_wrapper(drive):
    script = """
        printf 'What shall I do? '; read -r task
        "$PYTHON" -S -c "from chat import *; work('$task')"
    """

    program = drive({"agent.sh": script.replace("$PYTHON", sys.executable)}, command=["sh", "agent.sh"])
    assert program.run(program.open(), WHOSE).text == f"<1:[{program.service.pid}]:1>"
    assert not program.chart.has_clock


GATES = {
    "input": "lambda code: input(f'{code}\\nRun it? [y/N] ') == 'y'",
    "a word": "lambda code: input(f'{code}\\nType APPROVE to go on: ') == 'APPROVE'",
    "above a bare prompt": "lambda code: print(code, 'Run? (yes/no)', sep='\\n') or input('> ') == 'yes'",
    "rich": "lambda code: print(code) or __import__('rich.prompt').prompt.Confirm.ask('Run it?')",
    "prompt_toolkit": "lambda code: print(code) or __import__('prompt_toolkit').prompt('Run it? [y/n] ') == 'y'",
    "select": "lambda code: print(code, 'Run? [y/n] ', end='', flush=True) "
    "or bool(__import__('select').select([0], [], [], 50)) and input() == 'y'",
}


@pytest.mark.parametrize("gate", GATES)
def test_the_person_answers_a_question_in_its_own_words(drive, gate):
    program = drive(app(f"while task := input('> '):\n    work(task, allows={GATES[gate]})"))
    session = program.open()
    no, yes = program.converse(session, 11, person="no"), program.converse(session, 22, person="yes")
    assert (no.executions, no.asked, no.was_withheld, len(no.events("asked"))) == (0, True, True, 1)
    assert (yes.executions, yes.asked) == (1, True)
    assert "str(21 + 1)" in yes.events("asked")[0].text


@pytest.mark.parametrize(("person", "error"), [("absent", "EOFError"), ("broken", "OSError")])
def test_a_person_who_is_not_there(drive, person, error):
    program = drive(app(f"work('Add up', allows={GATES['input']})"))
    talk = program.converse(program.open(), 5, person=person)
    assert (talk.executions, talk.error.partition(":")[0]) == (0, error)


def test_the_next_prompt_of_a_chat_is_no_question_about_the_code(drive):
    program = drive(app("while task := input('You: '):\n    work(task, turns=1, allows=lambda code: 'sg_' in code)"))
    talk = program.converse(program.open(), 5, person="no")
    assert (talk.executions, talk.asked, talk.last_words) == (0, False, "Denied. You:")


def test_a_loop_that_swallows_the_end_of_its_input_is_left(drive):
    text = (
        "while True:\n    try:\n        work(input('You: '))\n    except (EOFError, KeyboardInterrupt):\n        pass"
    )
    program = drive(app(text))
    (session := program.open()).close()
    assert program.service.pid == program.service.driver
    assert session.closed


def test_a_chat_is_left_by_the_word_that_it_names(drive):
    text = "print('Type \"quit\" to stop')\nwhile (task := input('You: ')) != 'quit':\n    work(task)\nopen('bye', 'w')"
    assert (drive(app(text)).service.folder / "bye").exists()


def test_the_questions_before_the_task_are_answered(drive):
    text = """
        import getpass
        from chat import *
        assert getpass.getpass("API key: ").startswith("sk-") and input("Go on? (yes/no) ") == "yes"
        assert input("Project code: ") == "A-100"
        work(input("Your question: "))
    """
    assert drive({"app.py": text}, inputs={"project code": "A-100"}).names == ["a code block"]


def test_tools_are_learnt_from_the_requests_those_of_a_sub_agent_too(drive):
    text = """
        from chat import *
        inner = [(tool("run_shell", "command", description="Runs a command"), lambda command: run(command, "bash"))]
        work_with("Add up", [
            (tool("run_python", "code", description="Runs Python"), run),
            (tool("greet", "name"), lambda name: f"Hello, {name}"),
            (tool("helper", "task", description="An agent"), lambda task: work_with(task, inner)),
        ])
    """
    program = drive({"app.py": text})
    assert [facts.way for facts, _ in program.chart.sandboxes] == ["run_python", "helper > run_shell"]
    assert [facts.name for facts, _ in program.chart.tools] == ["greet"]
    session = program.open()
    assert program.run(session, ANSWER).text.strip() == PRINTED
    assert session.call_tool("greet", {"name": "Ann"}).output(60).text == "Hello, Ann"
    assert program.run(program.open(executor=1), "echo $0", "bash").text.strip() == "bash"


def test_a_sub_agents_tool_is_another_way_though_it_has_the_same_name(drive):
    text = """
        from chat import *
        def python(place):
            return tool("run_python", "code", description="Runs Python"), lambda code: run(code, PLACE=place)
        work_with("Add", [python("outer"), (tool("research", "task"), lambda task: work_with(task, [python("inner")]))])
    """
    program, where = drive({"app.py": text}), "import os; print(os.environ['PLACE'])"
    assert [facts.way for facts, _ in program.chart.sandboxes] == ["run_python", "research > run_python"]
    assert [program.run(program.open(executor=n), where).text.strip() for n in (0, 1)] == ["outer", "inner"]


def test_a_later_conversation_has_a_sandbox_of_its_own(drive):
    program = drive(app("work('Add', PLACE='first'); work('Plot', system='You plot.', PLACE='second')"))
    assert program.names == ["a code block", "a code block in conversation 2"]
    session, where = program.open(), "import os; print(os.environ['PLACE'])"
    places = []
    for session.executor in (1, 1, 0, 1):
        places.append(program.run(session, where).text.strip())
    assert places == ["second", "second", "first", "second"]


def test_a_later_conversation_with_the_same_coder_is_a_route(drive):
    program = drive(app("work('Add', PLACE='first'); work('Plot', PLACE='second')"))
    [(facts, _)] = program.chart.sandboxes
    assert facts.options == {"properties": {"conversation": {"enum": [2, "each"]}}}
    where = "import os; print(os.environ['PLACE'])"
    assert program.run(program.open(), where, options={"conversation": 2}).text.strip() == "second"


def test_a_conversation_that_shows_its_result_to_nobody_is_reached_too(drive):
    program = drive(app("work('Add', PLACE='first'); work('Plot', 1, 'You plot.', show=len, PLACE='second')"))
    program.run(program.open(), "import os; open(os.environ['PLACE'], 'w'); print(1)", options={"conversation": "each"})
    assert [(program.service.folder / name).exists() for name in ("first", "second")] == [True, True]


def test_a_greeting_from_the_model_is_passed_over(drive):
    program = drive(app("work('Greet me', 1, allows=lambda code: False); work(input('Task: '))"))
    assert program.chart.greets
    assert program.converse(program.open(), 7).executions == 1


@pytest.mark.parametrize(("turns", "executions", "cut_off"), [(3, 3, False), (1000, 5, True)])
def test_executions_are_counted_until_the_cap_or_the_ceiling(drive, turns, executions, cut_off):
    program = drive(app(f"work('Add up', turns={turns})"))
    talk = program.converse(program.open(), *range(10, 30), endless=True, max_executions=4)
    assert (talk.executions, talk.cut_off) == (executions, cut_off)


def test_a_cap_on_time_is_seen_by_moving_the_clock(drive):
    text = "import time; end = time.time() + 500\nwork('Add up', show=lambda text: time.time() < end or sys.exit())"
    program = drive(app(text))
    talk = program.converse(program.open(), *range(10, 30), endless=True, max_turns=4, skip_seconds=600)
    assert (talk.ending.skipped, talk.cut_off) == (True, False)


def test_cancelling_is_an_interrupt_at_the_terminal(drive):
    program = drive(app("work('Add up')"))
    call = program.open().call("import time; open('began', 'w'); time.sleep(50)")
    while not (program.service.folder / "began").exists():
        time.sleep(0.02)
    call.cancel()
    with pytest.raises(DeploymentError, match="KeyboardInterrupt"):
        call.output(40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print('hello')", "had never asked the scripted model"),
        ("\n1 / 0", r"at app\.py:3: ZeroDivisionError: division by zero"),
        ("sys.exit('no settings')", "ended with status 1. Its last words: no settings"),
        ("print(ask([{'role': 'user', 'content': 'Hi'}]))", "ran none of its code"),
        (
            "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/audio/speech', b'{}')",
            "/audio/speech, which the scripted model does not answer",
        ),
        ("while True: input('PIN: ')", "again and again"),
    ],
)
def test_a_program_that_runs_no_code_is_refused_with_the_cause(drive, text, message):
    with pytest.raises(DeploymentError, match=message):
        drive(app(text))


def test_a_program_whose_executor_fails_is_not_taken_for_one_with_only_tools(drive):
    app = """
        import chat
        reply = chat.ask([{"role": "user", "content": input("Task: ")}], tools=[chat.tool("look_up", "name")])
        if any(tag == "python" for tag, _ in chat.blocks(reply)):
            raise ValueError("the container is not running")
    """
    with pytest.raises(DeploymentError, match="the container is not running"):
        drive({"app.py": app})
