"""The scripts of skills. The model runs them all through one tool, and each is graded as a tool of its own."""

from collections.abc import Sequence
from typing import Any

from sandgrade.backends import Execution
from sandgrade.llm.tools import Tool, ToolCall
from sandgrade.service.frameworks import Adapted, FoundTool, ToolFailed, is_leaf
from sandgrade.service.frameworks._shared import OutOfReach, result_of
from sandgrade.service.frameworks.agent_framework.members import is_a
from sandgrade.service.walking import walk

RUNNER = "run_skill_script"


def adapt(found: Any) -> Adapted | None:
    if _is_a_function(found):
        return Script(found)
    runs_files = is_a(found, "SkillsSource", "SkillsProvider") and vars(found).get("_script_runner")
    if runs_files or is_a(found, "SkillScript"):
        return OutOfReach("the scripts of skills that are files do not say what they take")
    return None


def _is_a_function(script: Any) -> bool:
    return is_a(script, "SkillScript") and bool(getattr(script, "function", None))


class Script(FoundTool):
    def __init__(self, script: Any) -> None:
        self._function = self.body = script.function
        self.facts = Tool(script.name, script.description or "", script.parameters_schema or {})
        self.needs_the_team = bool(getattr(script, "_context_parameter_name", None))

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        try:
            return Execution(0, str(await result_of(self._function, **arguments)))
        except Exception as error:
            raise ToolFailed from error


class Scripts:
    """Those that one request offers."""

    def __init__(self, tools: Sequence[Any]) -> None:
        runners = [each for each in tools if each.name == RUNNER]
        skills = [each for each in walk(runners, is_leaf, through_globals=False) if is_a(each, "Skill")]
        self._skills = {
            script.name: (getattr(skill, "frontmatter", skill).name, Script(script).facts)
            for skill in reversed(skills)
            for script in filter(_is_a_function, getattr(skill, "_scripts", None) or getattr(skill, "scripts", ()))
            if all(script.name != each.name for each in tools)
        }
        self.tools = [facts for _, facts in self._skills.values()]

    def spelt(self, call: ToolCall) -> ToolCall:
        if call.name not in self._skills:
            return call
        skill, _ = self._skills[call.name]
        return ToolCall(RUNNER, {"skill_name": skill, "script_name": call.name, "args": call.arguments})
