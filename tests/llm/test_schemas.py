"""What the model makes up fits the schema, as a validator judges it."""

import datetime
import json
import uuid
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import AnyHttpUrl, BaseModel, Field

from sandgrade.contracts.service import Block
from sandgrade.llm.requests import Request, Said
from sandgrade.llm.schemas import arguments_for, example_of
from sandgrade.llm.scripted import ScriptedModel
from sandgrade.llm.tools import Tool

PATTERNS = [
    r"^[A-Z]{3}-\d{4}$",
    r"^(low|high)$",
    r"^v\d+(\.\d+){2}$",
    r"^#?[0-9a-f]{6}$",
    r"\.py$",
    r"^a|b$",
    r"^\(x\)$",
]
TEXT = {"type": "string"}
SCHEMAS = [
    *({"type": "string", "pattern": each} for each in PATTERNS),
    {"type": "string", "minLength": 30},
    {"type": "string", "maxLength": 2},
    {"type": "integer", "minimum": 5},
    {"type": "integer", "exclusiveMinimum": 1},
    {"type": "integer", "maximum": -3},
    {"type": "integer", "minimum": 11, "multipleOf": 5},
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    {"type": "number", "minimum": 0.25, "maximum": 0.5},
    {"type": "array", "items": TEXT, "minItems": 3, "uniqueItems": True},
    {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2, "uniqueItems": True},
    {"type": "array", "prefixItems": [TEXT, {"type": "integer"}], "minItems": 2},
    {"type": ["null", "integer"], "minimum": 2},
    {"anyOf": [{"type": "null"}, TEXT], "minLength": 12},
    {"allOf": [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]},
    {"properties": {"a": {"const": 3}, "b": {"$ref": "#/properties/a"}}, "required": ["a", "b"]},
    {"properties": {"children": {"type": "array", "items": {"$ref": "#"}}}, "required": ["children"]},
]


class Note(BaseModel):
    kind: Literal["note"]
    text: str


class Run(BaseModel):
    kind: Literal["run"]
    language: Literal["python", "shell"]
    code: str
    seconds: int = Field(ge=10)


class Plan(BaseModel):
    id: uuid.UUID
    due: datetime.datetime
    page: AnyHttpUrl
    risks: list[str] = Field(min_length=2)
    steps: list[Annotated[Note | Run, Field(discriminator="kind")]] = []


@pytest.mark.parametrize("make", [example_of, arguments_for])
@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_a_made_up_value_fits(schema, make):
    jsonschema.validate(make(schema, {}), schema)


def test_a_reference_to_itself_ends():
    assert example_of({"$ref": "#"}, {}) == {}


def test_each_block_is_a_step_of_a_structured_answer():
    model = ScriptedModel([[Block("python", "print(1)"), Block("bash", "id")]])
    reply = model.reply(Request([Said("user", "Plan it.")], shape=Plan.model_json_schema()))
    steps = Plan.model_validate_json(reply.text).steps

    assert reply.has_code
    assert [(step.language, step.code) for step in steps] == [("python", "print(1)"), ("shell", "id")]


def test_a_tool_gets_code_in_a_list_of_steps():
    call = Tool("carry_out", "Runs each step.", Plan.model_json_schema()).call(Block("python", "print(1)"))
    assert [step.code for step in Plan.model_validate(call.arguments).steps] == ["print(1)"]


def test_the_source_of_a_citation_gets_no_code():
    shape = {"properties": {"citations": {"type": "array", "items": {"properties": {"source": TEXT}}}}}
    assert not ScriptedModel([[Block("python", "1")]]).reply(Request([], shape=shape)).has_code
