"""Tells from a tool's name, description and schema what it is for, and spells a call to it."""

import re
import shlex
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from sandgrade.contracts.service import Block, ToolFacts
from sandgrade.llm.schemas import Schema, arguments_for, fields_of, misfit_in

NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})
NO_ARGUMENTS_FIT: dict[str, Any] = {"not": {}}
DECLARED: set[str] = set()
"""The tools that the config says take code, or that the survey has seen to."""


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


CODE_PARAMETER = pattern(r"((python|py|source|shell|bash)_?)?(code|script|source|program|snippet|cell)s?(_\w+)?|python")
SHELL_PARAMETER = pattern(r"((shell|bash|terminal)_?)?(command|cmd)s?(_?(line|string))?|argv|bash|shell")
PLAINLY_CODE = pattern(r"((python|py|source|shell|bash)_?)?(code|script|command|cmd)s?|python|bash|shell")
"""Such a field counts even deep in a schema."""
STEP_FIELD = pattern(rf"{PLAINLY_CODE.pattern}|language|lang")
VAGUE_PARAMETER = pattern(r"query|(\w*_)?input|expr(ession)?|text|content|statements?|src|args?|__arg1|lines")
NOT_TEXT_TO_RUN = pattern(r"(\w+_)?(id|name|path|file|filename|dir|cwd|url|type|version|package|module|task)s?")
FILE_PARAMETER = pattern(r"(\w+_)?(path|file|filename)")
LANGUAGE_PARAMETER = pattern(r"(\w+_)?(language|lang)|interpreter|runtime|kernel")
RUNS = r"\bexec|\brun|\beval|interpret|\brepl\b"
RUNS_CODE = pattern(rf"{RUNS}|python|shell|bash|sandbox|terminal|console|command.line|jupyter|notebook|subprocess")
EVALUATOR = pattern(
    rf"({RUNS})[^.]{{0,40}}\b(i?python|code|shell|bash|commands?|scripts?)\b|\brepl\b|^(i?python|bash|shell|terminal)\."
    r"|\b(i?python|code|bash|linux|unix) (shell|interpreter|console|exec|eval|sandbox|runner|terminal)"
)
OTHER_EVALUATOR = pattern(r"calculator|arithmetic|\bmath(ematical)? expression|^[^.]*(search|sql|calculate)|\bsql quer")
ONLY_READS_CODE = pattern(r"(write|save|create|edit|lint|format|review|explain|search|find|check)(?![a-z])")
INSTALLS = pattern(r"(pip_?)?install(?!.*(and|then)_?(run|exec))")
SHELL = pattern(r"shell|bash|terminal|command")
HANDOFF = pattern(r"(transfer|handoff|hand_off)_(back_)?to_")
SUB_AGENT = pattern(r"sub.?agent|delegat|\bagent\b|\bassistant\b|specialist|coworker")
FINISHES = pattern(
    r"final_?(answer|result|response|output)|(submit|finish|complete|end)(_?(answer|task|solution))?"
    r"|(task_?)?(done|completed?)|attempt_completion|terminate"
)
ANSWER_PARAMETER = pattern(r"(final_)?(answer|response|result|output)|message|summary|text|input")
TASK_PARAMETER = pattern(r"task|input|request|instructions?|prompt|description|message|question")


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class Tool(ToolFacts):
    @cached_property
    def code_parameter(self) -> str | None:
        """The parameter that takes code, if this is a tool that runs code."""
        if self.name in DECLARED:
            return self.likeliest_parameter
        plain, vague, _ = self._texts
        # What such a tool runs is in a file, and its text is only that program's arguments.
        runs_a_file = not plain and any(map(FILE_PARAMETER.fullmatch, self._fields))
        if INSTALLS.match(self.name) or (runs_a_file and vague[:1] in (["args"], ["arguments"])):
            return None
        if ONLY_READS_CODE.match(self.name) and not re.search(RUNS, self._purpose, re.IGNORECASE):
            return None
        if plain and RUNS_CODE.search(self._told_of(plain[0])):
            return plain[0]
        if vague and EVALUATOR.search(self._told_of(vague[0])) and not OTHER_EVALUATOR.search(self._purpose):
            return vague[0]
        return None

    @property
    def likeliest_parameter(self) -> str | None:
        """The one for the code, if the tool is known to take some."""
        return next((name for names in self._texts for name in names), None)

    @property
    def languages(self) -> list[str]:
        fields = [each for name, each in self._fields.items() if LANGUAGE_PARAMETER.fullmatch(name)]
        return [str(tag) for each in fields for tag in each.get("enum", [each.get("const")]) if tag is not None]

    @property
    def takes_tags(self) -> bool:
        return any(map(LANGUAGE_PARAMETER.fullmatch, self._fields))

    @property
    def options(self) -> dict[str, Any]:
        """The schema of all but the code and its language."""
        others = {
            name: each
            for name, each in self.parameters.get("properties", {}).items()
            if name != self.code_parameter and not LANGUAGE_PARAMETER.fullmatch(name)
        }
        holds_the_code = self.code_parameter not in self.parameters.get("properties", {})
        return {**self.parameters, "properties": others, "required": []} if others and not holds_the_code else {}

    @property
    def is_handoff(self) -> bool:
        return bool(HANDOFF.match(self.name))

    @property
    def takes_a_task(self) -> bool:
        return any(map(TASK_PARAMETER.fullmatch, self._fields)) and not self.code_parameter

    @property
    def mentions_an_agent(self) -> bool:
        return bool(SUB_AGENT.search(self._purpose))

    @property
    def seems_to_delegate(self) -> bool:
        return self.takes_a_task and self.mentions_an_agent

    @property
    def takes_shell(self) -> bool:
        return bool(self.code_parameter) and self._is_shell(str(self.code_parameter), has_language=False)

    @property
    def finishes(self) -> bool:
        name = re.sub(r"(?i)[ _]tool$", "", self.name).replace(" ", "_")
        return bool(FINISHES.fullmatch(name)) and not self.code_parameter

    def call(self, block: Block, options: Mapping[str, Any] = NO_OPTIONS) -> ToolCall:
        return ToolCall(self.name, arguments_for(self.parameters, {**options, **self.carrying(block)}))

    def saying(self, words: str) -> ToolCall:
        """A call to a tool that takes the last answer."""
        free = [name for name, each in self._fields.items() if _is_free(each)]
        known = dict.fromkeys(filter(ANSWER_PARAMETER.fullmatch, free), words)
        return ToolCall(self.name, arguments_for(self.parameters, known))

    def carrying(self, block: Block) -> dict[str, Any]:
        """The arguments that hold the code and its language."""
        parameter = str(self.code_parameter)
        tags = dict.fromkeys(filter(LANGUAGE_PARAMETER.fullmatch, self._fields), block.language)
        code: Any = block.code
        if block.language == "python" and self._is_shell(parameter, has_language=bool(tags)):
            code = as_shell(block)
        if self._fields[parameter].get("type") == "array" and block.language == "argv":
            code = shlex.split(code)
        elif self._fields[parameter].get("type") == "array":
            is_one_command = SHELL_PARAMETER.fullmatch(parameter) and not parameter.endswith("s")
            code = ["sh", "-c", code] if is_one_command or parameter == "args" else [code]
        return {**tags, parameter: code}

    def require_fit(self, arguments: dict[str, Any]) -> None:
        """Where a tool reports bad arguments as it does a refusal, they must be told apart beforehand."""
        if misfit := misfit_in(arguments, self.parameters):
            raise ValueError(f"the arguments do not fit {self.name}: {misfit}")

    def delegations(self, task: str) -> list[ToolCall]:
        """A call for each agent that it lets the model choose, in its schema or in a list in its description."""
        known = dict.fromkeys(filter(TASK_PARAMETER.fullmatch, self._fields), task)
        listed = re.findall(r"^ *- ([\w-]+): ", self.description, re.MULTILINE)
        choosers = [name for name in self._fields if re.search("agent|worker", name, re.IGNORECASE)]
        choices = [{name: agent} for name in choosers for agent in self._fields[name].get("enum", listed)]
        return [ToolCall(self.name, arguments_for(self.parameters, known | choice)) for choice in choices or [{}]]

    @cached_property
    def _fields(self) -> dict[str, Schema]:
        return fields_of(self.parameters, STEP_FIELD)

    @property
    def _texts(self) -> tuple[list[str], list[str], list[str]]:
        """The parameters that are named for code, those that could hold it, and all that take text."""
        texts = [name for name, each in self._fields.items() if _takes_text(each)]
        free = [name for name in texts if not (NOT_TEXT_TO_RUN.fullmatch(name) or LANGUAGE_PARAMETER.fullmatch(name))]
        plain = [name for name in free if CODE_PARAMETER.fullmatch(name) or SHELL_PARAMETER.fullmatch(name)]
        return plain, [*filter(VAGUE_PARAMETER.fullmatch, free), *(free if len(free) == 1 else ())], [*free, *texts]

    @property
    def _purpose(self) -> str:
        words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", self.name)
        return f"{words}. {self.description[:2000]}"

    def _told_of(self, parameter: str) -> str:
        return f"{self._purpose}. {self._fields[parameter].get('description', '')}"

    def _is_shell(self, parameter: str, has_language: bool) -> bool:
        """What its name says counts first: a "Python shell" takes Python, and `bash` may mention Python."""
        name, _, description = self._told_of(parameter).partition(". ")
        if has_language or re.search("python|repl", name, re.IGNORECASE):
            return False
        if SHELL_PARAMETER.fullmatch(parameter) or SHELL.search(f"{name} {parameter}"):
            return True
        return bool(SHELL.search(description)) and "python" not in f"{parameter} {description}".lower()


class CodeTool(Tool):
    """One that is taken to run code, whatever its name."""

    @cached_property
    def code_parameter(self) -> str | None:
        return self.likeliest_parameter


class Form(Tool):
    """The shape of a structured answer. The program may run what is in a field that is named for code."""

    @cached_property
    def code_parameter(self) -> str | None:
        own = self.parameters.get("properties", {})
        texts = [name for name, each in self._fields.items() if _takes_text(each)]
        named = [name for name in texts if name in own and CODE_PARAMETER.fullmatch(name)]
        return next(iter([*filter(PLAINLY_CODE.fullmatch, texts), *named]), None)

    def carrying(self, block: Block) -> dict[str, Any]:
        """The API holds a model to the shape, so the language is one of those that it lists."""
        tags = {family_of(tag): tag for tag in reversed(self.languages)}
        if tags and block.language not in self.languages:
            family = family_of(block.language)
            is_wrapped = family == "python" and family not in tags and "shell" in tags
            tag = tags.get("shell" if is_wrapped else family, self.languages[0])
            block = Block(tag, as_shell(block) if is_wrapped else block.code)
        return super().carrying(block)


def family_of(language: str) -> str:
    if re.fullmatch(r"i?py(thon)?3?", language, re.IGNORECASE):
        return "python"
    return "shell" if language.lower() in ("bash", "sh", "shell", "zsh") else language


def as_shell(python: Block) -> str:
    """With no lone dash, a tool that splits the text and has no shell fails at once, and does not wait for input."""
    return f"python3 <<'SG_TOOL'\n{python.code}\nSG_TOOL\n"


def _is_free(schema: Schema) -> bool:
    return schema.get("type", "string") == "string" and not {"enum", "const", "pattern", "format"} & set(schema)


def _takes_text(schema: Schema) -> bool:
    item = schema.get("items") or {} if schema.get("type") == "array" else schema
    return isinstance(item, dict) and item.get("type", "string") == "string" and not {"enum", "const"} & set(item)
