"""The changes that `sandgrade fix` knows. A new one is a `Recipe` in this list."""

from sandgrade.host.fix import autogen
from sandgrade.host.fix.recipes import autogen_executor, autogen_team, tools
from sandgrade.host.fix.source import Source
from sandgrade.host.fix.tools import own_tools, stock_tools

RECIPES = (
    autogen_executor.SANDBOX,
    tools.SANDBOXED_TOOLS,
    autogen_executor.PINNED_IMAGE,
    autogen_executor.TIMEOUT,
    autogen_team.SOURCES,
    autogen_team.STOP_WORD_SOURCES,
    autogen_team.TURNS,
    autogen_team.BLOCKS,
)


def recognises(source: Source) -> bool:
    """Whether the source builds anything that a recipe knows."""
    on_autogen = autogen.executors(source) or autogen.built(source, "MagenticOne", autogen.TERMINAL, autogen.TOOL)
    return bool(on_autogen or source.calls([tools.CLASS]) or [*own_tools(source), *stock_tools(source)])
