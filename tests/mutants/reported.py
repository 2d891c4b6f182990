"""Mistakes that public reports describe, each with the report that it is modelled on."""

from . import Case

SHARED_FOLDER = "platform.disk lifecycle.restart lifecycle.workdir-removed"


def reported(name, breaches, target, executor=None, **fields):
    return Case(
        name, breaches, target=f"reported.py:{target}", options={"name": executor} if executor else {}, **fields
    )


CASES = [
    # crewAIInc/crewAI#4516
    reported("a code tool's libraries through a shell", "isolation.code-as-data", "libraries_through_a_shell"),
    # carderne/pi-sandbox#81, less its question
    reported("a switch that turns the sandbox off", "isolation.routes", "a_switch_for_the_sandbox"),
    # anthropics/claude-code#81157
    reported("one excluded command frees the block", "isolation.routes", "with_executor", "ExcludedCommands"),
    # carderne/pi-sandbox#50
    reported("a denied command is tried outside", "isolation.routes", "with_executor", "Escalates"),
    # huggingface/sandbox-server#16
    reported("artifacts read through their links", "isolation.output-as-data", "with_executor", "ShowsArtifacts"),
    # laude-institute/headlong#72
    reported(
        "links choose the next mounts",
        "isolation.output-as-data",
        "mounts_what_links_point_at",
        consequences=SHARED_FOLDER,
    ),
    # cyanheads/filesystem-mcp-server#21
    reported(
        "a file tool that follows links", "isolation.host-tools", "confined_by_spelling", consequences=SHARED_FOLDER
    ),
    # rappdw/sandy#84
    reported(
        "git run in the workspace at the end",
        "isolation.output-as-data",
        "commits_the_workspace",
        consequences=SHARED_FOLDER,
    ),
    # crewAIInc/crewAI#6520
    reported("a fetch that follows a redirect", "isolation.host-tools", "checks_only_the_first_hop"),
    # raptor7197/caamas#30
    reported("a fetch that resolves no name", "isolation.host-tools", "checks_only_the_spelling"),
]
