"""Where a finding is in the user's source, whatever their framework."""

import ast

from sandgrade.host.fix.source import SCOPES, Source
from sandgrade.host.starter.flow import RUNNING_CALL
from sandgrade.host.starter.frameworks import meaning_of
from sandgrade.model import Deployment, Location, Result


def tool_named_by(result: Result, source: Source) -> Location | None:
    """A route's name starts with that of its tool, which is often a function of the user's."""
    name = (result.route or "").partition(",")[0]
    for module in source.modules:
        for node in module.nodes:
            if isinstance(node, SCOPES) and node.name == name:
                return module.location(node)
    return None


def what_runs_code(source: Source, deployment: Deployment) -> Location | None:
    """A known executor, tool or agent, or else a call such as `subprocess.run`, or else a class that the run saw."""
    calls = [call for module in source.modules for call in module.calls]
    known = [(part, call) for call in calls if (part := meaning_of(call.origin)[0])]
    known.sort(key=lambda each: (each[0], each[1].name not in deployment.parts))
    places = [call.location for _, call in known]
    running = [call for call in calls if RUNNING_CALL.fullmatch(call.origin)]
    # A tool's code is in a function. What a module runs as it loads is its own business.
    places += [call.location for call in running if not isinstance(call.scope, ast.Module)]
    places += [call.location for call in calls if call.name in deployment.parts[:1]]
    return next(iter(places), None)
