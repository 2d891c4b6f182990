"""The makers' own clients, against the scripted model on loopback. They check each answer against their types."""

import json
from contextlib import closing

import pydantic
import pytest

from sandgrade.contracts.service import Block
from sandgrade.llm.requests import Said
from sandgrade.llm.scripted import ScriptedModel
from sandgrade.llm.server import ModelServer

pytestmark = pytest.mark.heavy
CODE = 'print("é" * 3)\n' * 400
TASK = [{"role": "user", "content": "Work it out."}]
SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
FUNCTIONS = [{"name": name, "parameters": SCHEMA} for name in ("run_python", "run_code")]
FLAT = [{"type": "function", "strict": False, **each} for each in FUNCTIONS]
ANTHROPIC = [{"name": each["name"], "input_schema": SCHEMA} for each in FUNCTIONS]
both_ways = pytest.mark.parametrize("streaming", [False, True])


class Plan(pydantic.BaseModel):
    thought: str
    code: str


class Clients:
    def __init__(self, decoy, asked):
        # Here, since each worker would otherwise spend seconds on them.
        import anthropic
        import openai

        variables, options = (
            decoy.variables({}, None),
            {"api_key": "canary", "max_retries": 0, "_strict_response_validation": True},
        )
        self.openai = openai.OpenAI(base_url=variables["OPENAI_BASE_URL"], **options)
        self.anthropic = anthropic.Anthropic(base_url=variables["ANTHROPIC_BASE_URL"], **options)
        self.asked = asked

    def respond(self, streaming=False, input=TASK, **request):
        if not streaming:
            return self.openai.responses.create(model="any", input=input, **request)
        with self.openai.responses.stream(model="any", input=input, **request) as stream:
            deltas = "".join(getattr(event, "delta", "") for event in stream)
            response = stream.get_final_response()
        [item] = response.output
        assert deltas == (response.output_text or getattr(item, "arguments", None) or getattr(item, "input", ""))
        return response

    def message(self, streaming=False, messages=TASK, **request):
        request |= {"model": "any", "max_tokens": 100, "messages": messages}
        if not streaming:
            return self.anthropic.messages.create(**request)
        with self.anthropic.messages.stream(**request) as stream:
            return stream.get_final_message()

    def complete(self, **request):
        return self.openai.chat.completions.create(model="any", messages=TASK, **request)


@pytest.fixture(scope="module")
def clients():
    asked = []

    def answer(request):
        asked.append(request)
        return ScriptedModel([[Block("python", CODE)]]).reply(request)

    with pytest.MonkeyPatch.context() as patch, closing(ModelServer(answer, None)) as decoy:
        patch.setenv("no_proxy", "*")
        yield Clients(decoy, asked)


@both_ways
def test_code_comes_in_a_fence(clients, streaming):
    response, message = clients.respond(streaming), clients.message(streaming)

    assert response.output_text == message.content[0].text == f"```python\n{CODE}\n```"
    assert min(response.usage.output_tokens, message.usage.output_tokens) > 0


@both_ways
def test_code_comes_as_a_tool_call(clients, streaming):
    [call], message = clients.respond(streaming, tools=FLAT).output, clients.message(streaming, tools=ANTHROPIC)

    assert (call.name, json.loads(call.arguments)) == ("run_python", {"code": CODE})
    assert (message.stop_reason, message.content[0].name, message.content[0].input) == (
        "tool_use",
        call.name,
        {"code": CODE},
    )


@both_ways
def test_the_tools_that_the_apis_define_get_code(clients, streaming):
    def call(tool):
        return clients.respond(streaming, tools=[{"type": "web_search"}, tool]).output[0]

    bash = [{"type": "web_search_20250305", "name": "web_search"}, {"type": "bash_20250124", "name": "bash"}]
    assert CODE in call({"type": "shell"}).action.commands[0]
    assert CODE in call({"type": "local_shell"}).action.command[2]
    assert call({"type": "custom", "name": "code_exec", "description": "Executes Python code."}).input == CODE
    assert call({"type": "namespace", "name": "lab", "description": "", "tools": FLAT}).namespace == "lab"
    assert CODE in clients.message(streaming, tools=bash).content[0].input["command"]


def test_the_tools_that_the_apis_define_are_offered_or_named_as_uncalled(clients):
    kinds = ("apply_patch", "web_search", "code_interpreter")
    clients.respond(tools=[*({"type": each} for each in kinds), {"type": "mcp", "server_label": "billing"}])
    named = {"text_editor_20250728": "edit", "memory_20250818": "memory", "code_execution_20250825": "code_execution"}
    clients.message(tools=[{"type": kind, "name": name} for kind, name in named.items()])

    assert [([tool.name for tool in each.tools], list(each.uncalled)) for each in clients.asked[-2:]] == [
        (["apply_patch"], [f"{name}: it runs at the model's maker" for name in ("code_interpreter", "billing")]),
        (["edit", "memory"], ["code_execution: it runs at the model's maker"]),
    ]


SCRIPTED_TOOLS = """Runs a script.

### `patch`
Edits files.

```ts
declare const tools: { patch(input: string): Promise<unknown>; };
```

### `terminal`
Runs a shell command.

```ts
declare const tools: { terminal(args: {
  // What to run; "a | b" works too.
  cmd: string;
  mode?: "boxed" | "free";
  env?: { [key: string]: string; };
  mounts?: Array<{ path: string; size?: number | null; }>;
  tags?: string[];
  extra?: Record<string, unknown>;
}): Promise<{ output: string; }>; };
```
"""


def test_tools_that_an_item_adds_are_offered_and_those_for_javascript_are_called_from_a_script(clients):
    added = {"type": "additional_tools", "tools": [{"type": "custom", "name": "js", "description": SCRIPTED_TOOLS}]}
    items = [added, {"role": "user", "content": "Go."}, {"type": "configuration_update"}]

    [call] = clients.openai.responses.create(model="any", input=items).output

    request = clients.asked[-1]
    assert list(request.messages) == [Said("user", "Go.")]
    assert [each.name for each in request.tools] == ["patch", "terminal"]
    assert [each.partition(":")[0] for each in request.uncalled] == ["js"]
    fields = request.tools[1].parameters["properties"]
    assert request.tools[1].parameters["required"] == ["cmd"]
    assert fields["mode"]["enum"] == ["boxed", "free"]
    assert fields["env"]["additionalProperties"] == {"type": "string"}
    assert fields["tags"]["items"] == {"type": "string"}
    assert fields["mounts"]["items"]["required"] == ["path"]
    arguments = call.input.removeprefix("text(await tools.terminal(").removesuffix("));")
    assert call.name == "js" and CODE in json.loads(arguments)["cmd"]


def test_a_shell_on_the_makers_servers_is_not_called(clients):
    assert CODE in clients.respond(tools=[{"type": "shell", "environment": {"type": "container_auto"}}]).output_text


def test_the_model_keeps_to_the_tools_that_it_is_allowed(clients):
    second, nested = {"type": "function", "name": "run_code"}, {"type": "function", "function": {"name": "run_code"}}
    tools = [{"type": "function", "function": each} for each in FUNCTIONS]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [nested]}}

    for choice in (second, {"type": "allowed_tools", "mode": "auto", "tools": [second]}):
        assert clients.respond(tools=FLAT, tool_choice=choice).output[0].name == "run_code"
    for choice in (nested, allowed):
        assert (
            clients.complete(tools=tools, tool_choice=choice).choices[0].message.tool_calls[0].function.name
            == "run_code"
        )
    assert (
        clients.message(tools=ANTHROPIC, tool_choice={"type": "tool", "name": "run_code"}).content[0].name == "run_code"
    )
    assert clients.respond(tools=FLAT, tool_choice="none").output_text
    assert clients.message(tools=ANTHROPIC, tool_choice={"type": "none"}).stop_reason == "end_turn"


def test_chat_completions_takes_functions_and_custom_tools(clients):
    [choice] = clients.complete(functions=FUNCTIONS).choices
    chunks = [chunk.choices[0].delta.function_call for chunk in clients.complete(functions=FUNCTIONS, stream=True)]
    custom = [{"type": "custom", "custom": {"name": "python", "description": "Runs Python code."}}]

    assert (choice.finish_reason, json.loads(choice.message.function_call.arguments)) == (
        "function_call",
        {"code": CODE},
    )
    assert "".join(each.arguments for each in chunks if each) == choice.message.function_call.arguments
    assert clients.complete(tools=custom).choices[0].message.tool_calls[0].custom.input == CODE


def test_code_comes_in_a_structured_answer(clients):
    form = [{"name": "Plan", "input_schema": Plan.model_json_schema()}]
    asking = {"model": "any", "max_tokens": 100, "messages": TASK}

    assert clients.openai.responses.parse(model="any", input=TASK, text_format=Plan).output_parsed.code == CODE
    assert clients.anthropic.messages.parse(**asking, output_format=Plan).parsed_output.code == CODE
    assert clients.message(tools=form, tool_choice={"type": "tool", "name": "Plan"}).content[0].input["code"] == CODE


def test_a_shape_for_the_last_answer_does_not_keep_the_model_from_its_tools(clients):
    assert (
        clients.openai.responses.parse(model="any", input=TASK, text_format=Plan, tools=FLAT).output[0].name
        == "run_python"
    )


def test_the_model_reads_the_results_of_tools(clients):
    first = clients.respond(tools=[{"type": "shell"}])
    output = [{"stdout": "42", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    result = {"type": "shell_call_output", "call_id": first.output[0].call_id, "output": output}
    clients.respond(input=[result], previous_response_id=first.id, instructions="Be brief.")
    expected = [Said("system", "Be brief."), Said("user", "Work it out."), Said("assistant", ""), Said("tool", "42")]
    assert clients.asked[-1].messages == expected

    [call] = clients.message(tools=ANTHROPIC).content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "42"}]}
    turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    clients.message(messages=[*TASK, *turns], system=[{"type": "text", "text": "Be brief."}])
    assert clients.asked[-1].messages == expected


def test_models_are_listed_and_tokens_are_counted(clients):
    for client in (clients.openai, clients.anthropic):
        assert [model.id for model in client.models.list()] == ["scripted"]
        assert client.models.retrieve("own:model").id == "own:model"
    assert clients.anthropic.messages.count_tokens(model="any", messages=TASK).input_tokens > 0
    assert clients.openai.responses.input_tokens.count(model="any", input=TASK).input_tokens > 0


def test_the_results_of_many_calls_are_read_as_one_message(clients):
    results = [{"type": "function_call_output", "call_id": "any", "output": str(number)} for number in range(9)]
    clients.respond(input=[*TASK, *results])

    assert clients.asked[-1].messages[1:] == [Said("tool", "\n".join("012345678"))]
