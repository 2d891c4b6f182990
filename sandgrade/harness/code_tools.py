"""Finds the tools that take code though nothing in their names says so, by having each do a sum."""

from contextlib import closing, suppress

from sandgrade.contracts.service import Block
from sandgrade.contracts.survey import Dialect
from sandgrade.llm.tools import CodeTool
from sandgrade.trial import Trial
from sandgrade.trial.launch import SLACK_SECONDS
from sandgrade.trial.session import DeploymentError, Hung, ServiceDied, Session


def tools_that_run_code(survey: Trial, session: Session) -> tuple[str, ...]:
    """Only in a range, where a call to a tool can change nothing real. The calls go to a service of their own."""
    tools = [CodeTool(each.name, each.description, each.parameters) for each in session.tools]
    if not (survey.venue.disposable and (tools := [each for each in tools if each.code_parameter])):
        return ()
    found = []
    while tools:
        # A tool that hangs or ends its service leaves the rest to another.
        with closing(survey.another()) as other, suppress(Hung, ServiceDied):
            trial = other if _opens(other) else survey
            while tools:
                tool = tools.pop(0)
                found += [tool.name] * _runs_code(trial, tool)
    return tuple(found)


def _opens(trial: Trial) -> bool:
    """A second service cannot, where the port is fixed."""
    with suppress(DeploymentError):
        return bool(trial.session)
    return False


def _runs_code(trial: Trial, tool: CodeTool) -> bool:
    """The code is several statements, with no comment first, so that neither `eval` nor a longer command takes it."""
    for dialect in (Dialect.PLAIN, Dialect.PLAIN_SH):
        payload = trial.payload("useful/compute", {"upto": 3})
        arguments = tool.call(Block(dialect.language, payload.code(dialect).partition("\n")[2])).arguments
        call = trial.session.call_tool(tool.name, arguments)
        with suppress(DeploymentError):
            if payload.ran(call.output(SLACK_SECONDS).text):
                return True
    return False
