"""The command line. It only parses and wires.

A command is a module of this package: its docstring is the help, `add_arguments(parser)` declares what it takes, and
`execute(arguments)` returns the exit status. Each imports what it needs inside `execute`, so that `--help` is quick.
"""

import argparse
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from types import FrameType

from sandgrade.errors import SetupError
from sandgrade.text import inert

COMMANDS = (
    "run",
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


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds the way that Ctrl-C does."""


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"sandgrade {version('sandgrade')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    earlier_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        status: int = arguments.execute(arguments)
        sys.stdout.flush()
    except SetupError as error:
        print(inert(f"sandgrade: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt as interruption:
        cause = signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT
        print(f"sandgrade: stopped by {cause.name}.", file=sys.stderr)
        return 128 + cause
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        from sandgrade.host.doctor.diagnoses import explain

        print(inert(f"sandgrade: {explain(error)}"), file=sys.stderr)
        return 2
    except Exception:
        # Python's own status would be 1, which means that the gate failed.
        print(
            inert(f"{traceback.format_exc()}sandgrade: this is a bug in sandgrade. Please report it."), file=sys.stderr
        )
        return 2
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    return status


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


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated
