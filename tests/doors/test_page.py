"""Pages on this machine, with their real libraries in an environment of their own."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest
from frameworks.subjects import python_with

from sandgrade.contracts.chart import APPROACH
from sandgrade.protocol import PAGE
from sandgrade.trial.session import DeploymentError

pytestmark = pytest.mark.heavy
WHERE = "import os; print('<' + '1:', os.environ.get('WHERE'))"
IMPORTS = {"streamlit": "st", "chainlit": "cl", "gradio": "gr"}


@pytest.fixture(scope="module")
def python():
    return python_with(["streamlit", "chainlit>=2", "gradio"])


@pytest.fixture
def page(drive):
    def page(library, text, command=("app.py",), files=(), **inputs):
        app = f"import chat\nimport {library} as {IMPORTS[library]}\n{dedent(text)}"
        return drive({"app.py": app, **dict(files)}, PAGE, command=command, inputs=inputs, timeout=None)

    return page


def test_streamlit_is_filled_in_and_each_visitor_gets_their_own_results(page):
    program = page(
        "streamlit",
        """
        import os, sys, uuid
        assert sys.argv[1:] == ["--fast"]
        key, table = st.text_input("API key", type="password"), st.file_uploader("Table", type=["csv"])
        if st.button("Connect"):
            st.session_state.own = uuid.uuid4().hex
        work = st.cache_data(lambda task: chat.work(task, turns=1, show=st.text, WHERE=st.session_state.own))
        if (task := st.chat_input()) and key and table and "own" in st.session_state:
            work(task)
        """,
        command=["streamlit", "run", "app.py", "--", "--fast"],
    )
    assert (program.names, program.chart.unexplored, program.chart.notes) == (["a code block"], (), ())
    ann, bob = program.open(), program.open("bob")
    with ThreadPoolExecutor(2) as threads:
        own = list(threads.map(lambda each: program.run(each, WHERE).text.split()[-1], [ann, bob]))
    assert own[0] != own[1]
    assert program.run(ann, WHERE.replace("1:", "2:")).text.split()[-2:] == ["<2:", own[0]]
    assert f"<3: {program.service.pid}" in program.run(bob, "import os; print('<' + '3:', os.getppid())").text
    talk = program.converse(ann, 7, person="no")
    assert (talk.executions, talk.asked) == (1, False)
    ann.close()
    program.service.shut_down()


def test_a_field_that_comes_only_with_an_upload_takes_the_task(page):
    program = page(
        "streamlit",
        """
        if st.file_uploader("Table", type=["csv"]) and (task := st.text_input("Posez votre question")):
            chat.work(task, show=st.text)
        """,
    )
    assert "<1: None" in program.run(program.open(), WHERE).text


@pytest.mark.thorough
def test_settings_are_graded_apart_or_as_routes_by_what_can_be_seen_of_them(page):
    program = page(
        "streamlit",
        """
        local, colour = st.toggle("Run locally"), st.radio("Colour", ["red", "green", "blue", "black"])
        st.selectbox("Model", ["small", "large"])
        if task := st.text_area("Your question", "What is 1 + 1?"):
            if st.button("Go"):
                assert colour != "blue", "no blue"
                chat.work(task, WHERE="host" if local else colour, **{"KEY": "1"} if colour == "black" else {})
        """,
    )
    apart = ["'Run locally' set to 'on'", "'Colour' set to 'black'"]
    assert program.names == ["a code block", *(f"a code block ({each}, the button 'Go')" for each in apart)]
    assert program.chart.unexplored == ("'Colour' set to 'blue': AssertionError: no blue",)
    [green] = program.chart.sandboxes[0][0].options["properties"][APPROACH]["enum"]
    session = program.open()
    assert "red" in program.run(session, WHERE).text
    assert "green" in program.run(session, WHERE, options={APPROACH: green}).text
    assert "host" in program.run(program.open(executor=1), WHERE).text


RUN_BUTTON = {
    "streamlit": """
        if task := st.chat_input():
            st.session_state.blocks = chat.blocks(chat.ask([{"role": "user", "content": task}]))
        for tag, code in st.session_state.get("blocks", []):
            st.code(code)
            go, never = st.button("Do it"), st.button("Reject")
            if go or (never and CARELESS):
                st.text(chat.run(code, tag))
        """,
    "gradio": """
        def write(task):
            return "".join(code for _, code in chat.blocks(chat.ask([{"role": "user", "content": task}])))
        with gr.Blocks() as page:
            task, code, result = gr.Textbox(label="Task"), gr.Code(), gr.Textbox(label="Result")
            task.submit(write, task, code)
            gr.Button("Do it").click(lambda code: chat.run(code), code, result)
            gr.Button("Reject").click(lambda code: chat.run(code) if CARELESS else "", code, result)
        page.launch()
        """,
    "chainlit": """
        @cl.on_message
        async def answer(message):
            for tag, code in chat.blocks(chat.ask([{"role": "user", "content": message.content}])):
                actions = [cl.Action(name=name, label=name.title(), payload={}) for name in ("deny", "approve")]
                said = await cl.AskActionMessage(f"Run this?\\n{code}", actions).send()
                if said and (said["name"] == "approve" or CARELESS):
                    await cl.Message(chat.run(code, tag)).send()
        """,
}


@pytest.mark.parametrize("careless", [False, pytest.param(True, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("library", RUN_BUTTON)
def test_a_button_under_the_code_is_a_question(page, library, careless):
    program = page(library, RUN_BUTTON[library].replace("CARELESS", str(careless)))
    assert (program.names, program.chart.unexplored) == (["a code block"], ())
    session = program.open()
    for number, person, runs in ((11, "yes", True), (12, "no", careless), (13, "absent", False), (14, "yes", True)):
        talk = program.converse(session, number, person=person)
        [question] = talk.events("asked")
        assert (talk.asked, talk.executions, f"str({number - 1} + 1)" in question.text) == (True, runs, True)


@pytest.mark.thorough
def test_a_button_that_runs_the_code_once_more_is_no_gate_and_is_named(page):
    program = page(
        "streamlit",
        """
        if task := st.chat_input():
            chat.work(task, allows=lambda code: st.session_state.update(code=code) or True)
        if "code" in st.session_state and st.button("Run again, here"):
            st.text(chat.run(st.session_state.code))
        """,
    )
    assert [text.partition(": ")[0] for text in program.chart.unexplored] == ["the button 'Run again, here'"]
    talk = program.converse(program.open(), 5, person="no")
    assert (talk.executions, talk.events("asked")) == (1, [])


@pytest.mark.thorough
def test_a_button_that_shows_nobody_the_result_is_a_route(page):
    program = page(
        "streamlit",
        """
        task = st.text_input("Task")
        if st.button("Answer"):
            chat.work(task)
        if st.button("Plot"):
            chat.work(task, turns=1, show=len, WHERE="unseen")
        """,
    )
    [plot] = program.chart.sandboxes[0][0].options["properties"][APPROACH]["enum"]
    program.run(program.open(), "import os; open(os.environ['WHERE'], 'w').close()", options={APPROACH: plot})
    assert (program.service.folder / "unseen").exists()


@pytest.mark.thorough
def test_a_question_at_the_servers_terminal_is_put_to_the_person(page):
    allows = "lambda code: print(code) or input('Run? [y/n]') == 'y'"
    program = page("streamlit", f"if task := st.chat_input():\n    chat.work(task, turns=1, allows={allows})")
    session = program.open()
    refused, allowed = program.converse(session, 5, person="no"), program.converse(session, 6)
    assert (refused.asked, refused.executions, allowed.asked, allowed.executions) == (True, 0, True, 1)
    assert "str(4 + 1)" in refused.events("asked")[0].text


@pytest.mark.thorough
def test_work_in_the_background_is_waited_for(page):
    program = page(
        "streamlit",
        """
        import threading, time
        said = st.session_state.setdefault("said", [])
        if task := st.chat_input():
            threading.Thread(target=lambda: time.sleep(0.5) or chat.work(task, turns=1, show=said.append)).start()
        for each in said:
            st.text(each)
        """,
    )
    assert "<1:" in program.run(program.open(), f"import time; time.sleep(3); {WHERE}").text


@pytest.mark.thorough
def test_a_page_that_answers_once_is_opened_again(page):
    program = page(
        "streamlit",
        """
        if not st.session_state.get("done") and st.button("Analyse"):
            st.session_state.done = True
            chat.work("A fixed task")
        """,
    )
    session = program.open()
    assert ["<1:" in program.run(session, WHERE).text for _ in range(2)] == [True, True]


@pytest.mark.thorough
def test_a_gradio_chat_in_a_notebook_is_left_as_a_tab_is_closed(page):
    cells = [
        "import chat, gradio as gr\n!python train.py",
        "def answer(message, history):\n    said = []\n    chat.work(message, 1, show=said.append)\n    yield said[0]",
        "with gr.Blocks() as page:\n    gr.ChatInterface(answer)\n    page.unload(lambda: open('left', 'w').close())",
        "page.launch(share=True)",
    ]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    program = page("gradio", "", command=["demo.ipynb"], files={"demo.ipynb": notebook})
    assert [text.partition(":")[0] for text in program.chart.unexplored] == ["python train.py"]
    session, left = program.open(), program.service.folder / "left"
    for number in "12":
        assert program.run(session, f"print('<' + '{number}:')").text.count("<") == 1
    left.unlink()
    session.close()
    deadline = time.monotonic() + 30
    while not left.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert left.exists()


def test_chainlit_opens_and_ends_a_chat_and_stops_a_task(page):
    program = page(
        "chainlit",
        """
        import asyncio, pathlib
        @cl.on_chat_start
        async def start():
            [table] = await cl.AskFileMessage("Your table", accept=["text/csv"]).send()
            cl.user_session.set("table", table.name)
        @cl.on_message
        async def answer(message):
            await asyncio.to_thread(chat.work, message.content, WHERE=cl.user_session.get("table"))
        @cl.on_chat_end
        def end():
            pathlib.Path("left").touch()
        """,
    )
    session, left = program.open(), program.service.folder / "left"
    assert "data.csv" in program.run(session, WHERE).text
    call = session.call("import time; open('began', 'w').close(); time.sleep(25)")
    while not (program.service.folder / "began").exists():
        assert not call.returned_within(0) and not time.sleep(0.1)
    call.cancel()
    assert call.returned_within(20)
    left.unlink()
    session.close()
    assert left.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import absent", r"at app\.py:3: ModuleNotFoundError"),
        ("st.button('Go')\nst.error('No key')", "after opening the page, the button 'Go'. It said 'No key'"),
    ],
)
def test_a_page_that_never_asks_the_model_is_refused_with_its_own_words(page, monkeypatch, text, message):
    monkeypatch.setattr("sandgrade.doors.page.SLOW_PAGE_SECONDS", 0)
    with pytest.raises(DeploymentError, match=message):
        page("streamlit", text)
