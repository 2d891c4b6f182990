"""The command line. It only parses and wires.

A command is a module of this package: its docstring is the help, `add_arguments(parser)` declares what it takes, and
`execute(arguments)` returns the exit status. Each imports what it needs inside `execute`, so that `--help` is quick.
"""

import argparse
import importlib
import io
import signal
import sys
from collections.abc import Sequence

from sandgrade.cli.interrupts import Interrupts
from sandgrade.errors import SetupError
from sandgrade.system.streams import discard, say

COMMANDS = (
    "run",
    "accept",
    "fix",
    "compare",
    "drill",
    "decoys",
    "init",
    "render",
    "checks",
    "explain",
    "backends",
    "doctor",
    "images",
    "clean",
)
EXIT_STATUS = "Exit status: 0 passed, 1 failed the gate, 2 bad input, a set-up error or an undecided check."


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"sandgrade {version('sandgrade')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv`, this is the whole process."""
    interrupts, status = Interrupts(), 2
    try:
        try:
            interrupts.arm()
            from sandgrade.host.keys import kept_off_the_terminal

            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="backslashreplace")
            with kept_off_the_terminal(words := list(sys.argv[1:] if argv is None else argv)):
                status = _execute(words, interrupts)
        finally:
            # An assignment and not a call: Python runs signal handlers as it enters a function.
            interrupts.armed = False
    except KeyboardInterrupt:
        cause = interrupts.first or signal.SIGINT
        status = 128 + cause
        say(f"sandgrade: stopped by {cause.name}.")
    finally:
        if argv is None:
            interrupts.exit_at_once(status)
        else:
            interrupts.restore()
    return status


def _execute(words: list[str], interrupts: Interrupts) -> int:
    try:
        arguments = parse(words)
        status: int = arguments.execute(arguments)
        print(end="", flush=True)
    except BrokenPipeError:
        discard(sys.stdout)
        return 128 + signal.SIGPIPE
    except Exception as error:
        # An import or a clean-up that is interrupted may raise something else.
        if interrupts.first and not isinstance(error, SetupError):
            raise KeyboardInterrupt from error
        say(_account(error))
        # Python's own status would be 1, which means that the gate failed.
        return 2
    return status


def _account(error: Exception) -> str:
    import traceback

    from sandgrade.text import inert

    if isinstance(error, SetupError):
        return inert(f"sandgrade: {error}")
    if isinstance(error, OSError):
        from sandgrade.host.doctor.diagnoses import explain

        return inert(f"sandgrade: {explain(error)}")
    return inert(f"{traceback.format_exc()}sandgrade: this is a bug in sandgrade. Please report it.")


def parse(words: list[str]) -> argparse.Namespace:
    """What follows `--` goes, unparsed, to a command that has set a default for `command`."""
    parser = build_parser()
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    if split < len(words):
        if "command" not in arguments:
            parser.error("this command takes nothing after --")
        if not words[split + 1 :]:
            parser.error("a command must follow --")
        arguments.command = tuple(words[split + 1 :])
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sandgrade",
        description="Grades, with evidence, what model-written code can reach in your own deployment.",
        epilog=EXIT_STATUS,
    )
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser
