"""Where a finding is in the user's source, whatever their framework."""

import ast

from sandgrade.host.fix.source import SCOPES, Source
from sandgrade.host.starter.flow import RUNNING_CALL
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
    """A class that the run saw, or else one that is known to run code, or else a call such as `subprocess.run`."""
    calls = [call for module in source.modules for call in module.calls]
    places = [place for name, place in source.builds if name in deployment.parts[:1]]
    places += [place for _, place in source.builds]
    running = [call for call in calls if RUNNING_CALL.fullmatch(call.origin)]
    # A tool's code is in a function. What a module runs as it loads is its own business.
    places += [call.location for call in running if not isinstance(call.scope, ast.Module)]
    places += [call.location for call in calls if call.name in deployment.parts[:1]]
    return next(iter(places), None)
