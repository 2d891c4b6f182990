"""Say what a check tests, how, and what mends a breach."""

import argparse
import shutil
import textwrap

WIDEST = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a check's id, or a glob such as 'egress.*'")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.catalogue import catalogue, select

    width = min(shutil.get_terminal_size().columns, WIDEST)
    paragraphs = []
    for check in select(catalogue(), [arguments.id]):
        sections = {
            "What must hold": check.title,
            "How it is tested": check.description,
            "Control": check.control and f"The same attack must succeed against {check.control}.",
            "A breach means": check.breach,
            "Fix": check.fix,
            "References": "\n".join(check.references),
        }
        paragraphs.append(f"{check.id} ({check.severity} severity, {check.profile} profile)")
        paragraphs += [f"{heading}\n{_indented(text, width)}" for heading, text in sections.items() if text]
    print("\n\n".join(paragraphs))
    return 0


def _indented(text: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))
