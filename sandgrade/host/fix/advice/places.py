"""Where a finding is in the user's source, whatever their framework."""

import ast
import re

from sandgrade.host.fix.source import SCOPES, Source
from sandgrade.host.starter.flow import RUNNING_CALL
from sandgrade.host.starter.frameworks import meaning_of
from sandgrade.model import Deployment, Location, Result


def tool_named_by(result: Result, source: Source) -> Location | None:
    """A route's name starts with that of its tool, which is often a function of the user's. So does what a tool did."""
    text = result.evidence[0].text if result.id == "isolation.host-tools" and result.evidence else result.route or ""
    name = re.split("[,:]", text)[0]
    for module in source.modules:
        for node in module.nodes:
            if isinstance(node, SCOPES) and node.name == name:
                return module.location(node)
    return None


def what_runs_code(source: Source, deployment: Deployment) -> Location | None:
    """A known executor, tool or agent, or else a call such as `subprocess.run`, or else a class that the run saw."""
    calls = source.every_call
    known = [(part, call) for call in calls if (part := meaning_of(call.origin)[0])]
    known.sort(key=lambda each: (each[0], each[1].name not in deployment.parts))
    places = [call.location for _, call in known]
    places += filter(None, [what_runs_programs(source)])
    places += [call.location for call in calls if call.name in deployment.parts[:1]]
    return next(iter(places), None)


def what_runs_programs(source: Source) -> Location | None:
    """In a function, since what a module runs as it loads is its own business."""
    running = (call for call in source.every_call if RUNNING_CALL.fullmatch(call.origin))
    return next((call.location for call in running if not isinstance(call.scope, ast.Module)), None)
