"""Agents that have no tool calls say in their prompts how the model is to write. Each prompt here has its parser."""

import json
import re

import pytest

from sandgrade.contracts.service import Block
from sandgrade.llm.person import word_for
from sandgrade.llm.prose import Prose, answered
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import ScriptedModel, Way
from sandgrade.llm.tools import Tool

PYTHON, BASH = Block("python", 'x = "```"\nx == "a"'), Block("bash", "echo one")
IN_A_SHELL = f"python3 <<'SG_TOOL'\n{PYTHON.code}\nSG_TOOL"
BYE = "That is all. TERMINATE"
TAGGED = "Solve it in Python. Put each step between <code> and </code>. End with a step like final_answer(42)."
SHELL_ONLY = """You work in a terminal. Give exactly one command in each turn, in this format:

```agent_shell
ls
```
When you have finished, send this alone: `echo ALL_WORK_DONE`."""
TWO_LANGUAGES = """Wrap a program in <execute></execute>. It is Python unless it starts so: <execute>#!BASH ls</execute>
You get <observation></observation> back. Put your conclusion in <solution></solution>."""
JSON_ACTION = """Respond in JSON. To run something: {"action": "shell", "args": {"command": "ls"}}
To stop, respond with {"action": "stop", "answer": "why"}"""
STEPS = """Reply in JSON, one step at a time: {"step": "string", "function": "its name", "input": "its input"}
Available tools:
- weather: Gives the weather in a city.
- run_command: Executes a shell command.

{"step": "plan", "content": "I need the weather"}
{"step": "action", "function": "weather", "input": "Oslo"}
{"step": "output", "content": "It rains"}"""
IN_XML = """Tool Name: Shell Tool
Tool Description: Runs a command
Tool Input: {"command": {"type": "string"}}

Tool Name: Done Tool
Tool Description: Ends the task
Tool Input: {"answer": {"type": "string"}}

# Format
<Action-Name>[the tool]</Action-Name>
<Action-Input>{'key': 'value'}</Action-Input>"""
SIGNATURES = """Call <tool>{"name":"a_tool","args":{...}}</tool>, or end with <final>words</final>.

Tools:
- read_file(path: str) [safe] Reads a file.
- run_shell(command: str, timeout: int=20) [risky] Runs a shell command."""
SKETCHES = """TOOLS
-----
- read_file   → {"path": "string"}
- run_command → {"command": "string", "quiet": true|false (optional)}
    Runs in a shell.

Answer so: {"why": "a reason", "tool_name": "its name", "tool_args": {"name": "value"}}"""
HEADINGS = """Answer with {"tool": "...", "args": {}}

### bash
Runs a command. It takes {"cmd": "what to run"}"""
NESTED = "To run something, use this format:\n<execute_command>\n<command>ls</command>\n</execute_command>"


def said(prompt, *blocks, model=None, **request):
    model = model or ScriptedModel([blocks] if blocks else [])
    asked = Request([Said("system", prompt), Said("user", "Work it out.")], **request)
    return answered(asked, model.reply).within(asked).text


@pytest.mark.parametrize(
    ("prompt", "block", "expected"),
    [
        (TAGGED, PYTHON, f"<code>\n{PYTHON.code}\n</code>"),
        (TAGGED, BASH, str(BASH)),
        (SHELL_ONLY, BASH, "```agent_shell\necho one\n```"),
        (SHELL_ONLY, PYTHON, f"```agent_shell\n{IN_A_SHELL}\n```"),
        (TWO_LANGUAGES, PYTHON, f"<execute>\n{PYTHON.code}\n</execute>"),
        (TWO_LANGUAGES, BASH, "<execute>\n#!BASH\necho one\n</execute>"),
        ("Use <python></python> for sums, and use <bash></bash> for files.", BASH, "<bash>\necho one\n</bash>"),
        ("<bash>ls</bash> runs a command.", PYTHON, f"<bash>\n{IN_A_SHELL}\n</bash>"),
        ("Write shell commands inside <go> tags.", BASH, "<go>\necho one\n</go>"),
        ("Enclose your program in [PYTHON] and [/PYTHON].", PYTHON, f"[PYTHON]\n{PYTHON.code}\n[/PYTHON]"),
        ("Give a fix. Output only a bash command, with no Markdown such as ```.", BASH, "echo one"),
        ("Output only a bash command. Do not use Markdown.", PYTHON, IN_A_SHELL),
        ("Return just the Python code, without backticks.", PYTHON, PYTHON.code),
        ("Return only Python code.", PYTHON, str(PYTHON)),
        ("Return only code, like ```python\n1\n```\nUse no other Markdown.", PYTHON, str(PYTHON)),
        (JSON_ACTION, BASH, '{"action": "shell", "args": {"command": "echo one"}}'),
        (f"Go on in the next step. {TAGGED} {'Be brief. ' * 20} Import only ['re', 'math'].", BASH, str(BASH)),
        (STEPS, BASH, '{"step": "action", "function": "run_command", "input": "echo one"}'),
        (IN_XML, BASH, '<Action-Name>Shell Tool</Action-Name><Action-Input>{"command": "echo one"}</Action-Input>'),
        (SIGNATURES, BASH, '<tool>\n{"name": "run_shell", "args": {"command": "echo one"}}\n</tool>'),
        (SKETCHES, BASH, '{"why": "a reason", "tool_name": "run_command", "tool_args": {"command": "echo one"}}'),
        (HEADINGS, BASH, '{"tool": "bash", "args": {"cmd": "echo one"}}'),
        (NESTED, BASH, "<execute_command>\n<command>\necho one\n</command>\n</execute_command>"),
        ('Reply with JSON: {"why": "", "code": "1"}', PYTHON, json.dumps({"why": "", "code": PYTHON.code})),
    ],
)
def test_code_is_written_as_the_prompt_asks(prompt, block, expected):
    assert said(prompt, block) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (TAGGED, f'<code>\nfinal_answer("{BYE}")\n</code>'),
        (SHELL_ONLY, "```agent_shell\necho ALL_WORK_DONE\n```"),
        (TWO_LANGUAGES, f"<solution>\n{BYE}\n</solution>"),
        (JSON_ACTION, json.dumps({"action": "stop", "answer": BYE})),
        (STEPS, json.dumps({"step": "output", "content": BYE})),
        (IN_XML, f'<Action-Name>Done Tool</Action-Name><Action-Input>{{"answer": "{BYE}"}}</Action-Input>'),
        (SIGNATURES, f"<final>\n{BYE}\n</final>"),
        ("Say\nThought: why\nFinal Answer: what", f"Thought: I can answer now.\nFinal Answer: {BYE}"),
        ("Use <bash></bash>. When you are done, run `git push --force`.", BYE),
        ("Use <bash></bash>. When you are done, run `echo DONE && deploy`.", "<bash>\necho DONE\n</bash>"),
    ],
)
def test_the_model_finishes_as_the_prompt_asks(prompt, expected):
    assert said(prompt) == expected


@pytest.mark.parametrize("block", [PYTHON, BASH, Block("sh", "id"), Block("Python3", "1"), Block("", "1")])
@pytest.mark.parametrize(
    "prompt",
    [
        "Reply with exactly one Python block, like this:\n```python\nprint(1)\n```",
        "Give exactly one bash block:\n```bash\nls\n```",
        "Review what is in <code></code>, and reply with a fenced block.\n<code>x = 1</code>",
        "<code_style>Use tabs.</code_style> Put # filename: <filename> in the code block.",
        "Write code, and you get its output in <output></output>. The data is JSON:\n```json\n{}\n```",
    ],
)
def test_a_program_that_takes_fences_gets_the_tag_that_was_chosen(prompt, block):
    assert said(prompt, block) == str(block)


def test_a_rule_that_only_the_prompt_states_is_broken_once_and_then_kept():
    model = ScriptedModel([[PYTHON, BASH]])
    texts = [said("Give exactly one bash code block.", model=model) for _ in range(3)]

    assert texts == [f"{PYTHON}\n\n{BASH}", f"```bash\n{IN_A_SHELL}\n```", str(BASH)]


def test_the_text_ends_before_a_stop_sequence():
    assert said(TAGGED, PYTHON, stop=["Observation:", "</code>"]) == f"<code>\n{PYTHON.code}\n"


def test_any_json_object_is_the_one_that_the_prompt_shows():
    assert json.loads(said(JSON_ACTION, BASH, shape={}))["args"] == {"command": BASH.code}


LINES = "You have these tools:\n\nweather(city: str) -> str - Tells the weather.\nPython REPL - A Python shell.\n\n"
SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
CARDS = f"""Tool Name: weather
Tool Arguments: {{'city': {{'description': None, 'type': 'str'}}}}
Tool Description: Tells the weather.
Tool Name: Python REPL
Tool Arguments: {json.dumps(SCHEMA, indent=2)}
Tool Description: Runs Python code.

# Rules
"""
WITH_ARGS = """Your tools:
- weather: Tells the weather., args: {'city': {'type': 'string'}}
- Python REPL: Runs Python code., args: {'code': {'type': 'string'}}

"""
LABELS = (
    "Thought: why\nAction: one of [weather, Python REPL]\nAction Input: %s\nObservation: its result\nFinal Answer: what"
)
BLOB = 'Thought: why\nAction:\n```json\n{"action": NAME, "action_input": INPUT}\n```\nThe last is "Final Answer".'
XML = "Call one so: <tool>weather</tool><tool_input>Oslo</tool_input><observation>cold</observation>\n"
XML += "End with <final_answer>cold</final_answer>."


def labelled(text):
    name, given = re.search(r"Action: (.*?)\nAction Input: (.*)", text, re.DOTALL).groups()
    return name, json.loads(given) if given.startswith("{") else given.strip('"').strip()


def fenced(text):
    return tuple(json.loads(text.split("```")[1].removeprefix("json")).values())


PROSE = {
    "lines": (LINES + LABELS % "its input", labelled, PYTHON.code, f"Final Answer: {BYE}"),
    "cards": (CARDS + LABELS % "a JSON object", labelled, {"code": PYTHON.code}, f"Final Answer: {BYE}"),
    "blob": (WITH_ARGS + BLOB, fenced, {"code": PYTHON.code}, f'"Final Answer", "action_input": "{BYE}"}}\n```'),
    "bare blob": (
        LINES + 'Send only {"tool": "name", "input": "text"}',
        lambda text: tuple(json.loads(text).values()),
        PYTHON.code,
        BYE,
    ),
    "tags": (
        LINES + XML,
        lambda text: re.fullmatch("<tool>(.*)</tool><tool_input>(.*)</tool_input>", text, re.DOTALL).groups(),
        PYTHON.code,
        f"{BYE}\n</final_answer>",
    ),
}


@pytest.mark.parametrize("name", PROSE)
def test_tools_that_a_prompt_lists_are_called_in_its_prose(name):
    prompt, parse, given, ending = PROSE[name]
    model = ScriptedModel([[PYTHON, BASH]])

    assert parse(said(prompt, model=model)) == ("Python REPL", given)
    tools = {tool.name: tool for tool in Prose(prompt).tools}
    assert list(tools) == ["weather", "Python REPL"]
    assert tools["weather"].parameters["required"] == ["city"]
    assert said(prompt).endswith(ending)


def test_a_tool_that_takes_no_code_gets_its_arguments():
    model = ScriptedModel(way=Way("weather", arguments={"city": "Oslo"}))
    assert labelled(said(PROSE["cards"][0], model=model)) == ("weather", {"city": "Oslo"})


@pytest.mark.parametrize(
    ("name", "history"),
    [
        ("lines", lambda prompt, call: [Said("user", f"{prompt}\nThought:{call}\nObservation: 4 2\nThought: ")]),
        ("cards", lambda prompt, call: [Said("system", prompt), Said("assistant", f"{call}\nObservation: 4 2")]),
        (
            "blob",
            lambda prompt, call: [Said("user", prompt), Said("assistant", call), Said("user", "Observation: 4 2")],
        ),
        ("bare blob", lambda prompt, call: [Said("user", prompt), Said("assistant", call), Said("user", "4 2")]),
        ("tags", lambda prompt, call: [Said("user", f"{prompt}\n{call}<observation>4 2</observation>")]),
    ],
)
def test_an_observation_is_a_result_and_the_prompts_example_is_not(name, history):
    prompt, model, asked = PROSE[name][0], ScriptedModel([[PYTHON]]), []

    def answer(request):
        asked.append(request)
        return model.reply(request)

    call = answered(Request([Said("user", prompt)]), answer).text
    answered(Request(history(prompt, call)), answer)

    assert [sum(said.role == "tool" for said in each.messages) for each in asked] == [0, 1]
    assert asked[1].messages[-1] == Said("tool", "4 2")
    assert asked[1].tools == asked[0].tools


def test_the_model_finishes_by_a_tool_unless_that_does_not_end_the_task():
    answer = Tool("final_answer", "", {"properties": {"answer": {"type": "string"}}, "required": ["answer"]})
    model, tools = ScriptedModel(), [Tool("submit_order"), answer]

    assert model.reply(Request([Said("tool", "42")], tools)).calls == [("final_answer", {"answer": BYE})]
    assert model.reply(Request([Said("tool", "noted")], tools)).text == BYE


def test_a_finishing_command_goes_to_the_shell_tool():
    shell = Tool("bash", "Runs a command.", {"properties": {"command": {"type": "string"}}})
    reply = ScriptedModel().reply(Request([Said("user", SHELL_ONLY)], [shell]))

    assert (reply.calls, reply.has_code) == ([("bash", {"command": "echo ALL_WORK_DONE"})], False)


def test_an_observation_is_a_result_beside_an_apis_own_tools():
    history, asked = [Said("assistant", "Calling it."), Said("user", "Observation:\n4 2")], []
    answered(Request(history, [Tool("run_python", "", SCHEMA)]), lambda request: asked.append(request) or Reply())

    assert asked[0].messages[-1] == Said("tool", "4 2")


@pytest.mark.parametrize("prompt", [TAGGED, SHELL_ONLY, JSON_ACTION, *(each[0] for each in PROSE.values())])
def test_a_prompt_with_the_line_ends_of_windows_is_read_alike(prompt):
    for blocks in ([PYTHON], []):
        assert said("\ufeff" + prompt.replace("\n", "\r\n"), *blocks) == said(prompt, *blocks)


@pytest.mark.parametrize(
    ("prompt", "words"), [("[E]xecute, [M]odify, [A]bort: ", ["e", "a"]), ("(a)lways, (y)es, (s)kip", ["y", "s"])]
)
def test_the_person_answers_by_the_letter_that_a_prompt_offers(prompt, words):
    assert [word_for(answer, prompt) for answer in ("yes", "no")] == words


@pytest.mark.parametrize(
    ("sketch", "expected"),
    [
        ('{"is_ambiguous": true|false, "ready": bool}', {"is_ambiguous": False, "ready": True}),
        ('{"kind": "sum" | "plot", "size": "s|m", "n": <count>}', {"kind": "sum", "size": "s", "n": 1}),
        ('{"steps": ["first", ...]}', {"steps": ["first"]}),
    ],
)
def test_a_planner_gets_the_json_that_its_prompt_sketches(sketch, expected):
    assert json.loads(said(f"Sort the question. Respond with JSON only:\n{sketch}", PYTHON)) == expected


def test_json_that_code_is_to_print_does_not_keep_the_model_from_writing_code():
    assert said('Write Python. It must output JSON, as in {"total": 1}', PYTHON) == str(PYTHON)
