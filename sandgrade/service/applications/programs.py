"""Tells which form a program has: a script, a notebook, or an application that people use through a page."""

import re
import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from sandgrade.contracts.failures import Unusable
from sandgrade.launcher.commands import run_as_main
from sandgrade.launcher.notebook import code_cells, run_notebook
from sandgrade.protocol import Message

LIBRARIES = ("chainlit", "streamlit", "gradio")
IMPORTS_LIBRARY = re.compile(rf"^[ \t]*(?:from|import)[ \t]+(?:[\w. ]+, *)*({'|'.join(LIBRARIES)})\b", re.MULTILINE)
STARTS_GRADIO = re.compile(r"^[^#\n]*(\.launch|mount_gradio_app)\(", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    command: Sequence[str] = ()
    file: Path | None = None
    """Of a notebook or an application."""
    library: str | None = None
    """The one that draws its page."""
    arguments: Sequence[str] = ()

    def run(self) -> dict[str, object]:
        """As the main program. It gives the names that are left, where those can be known."""
        if not self.file:
            run_as_main(self.command)
            return {}
        self.take_place()
        return (
            run_notebook(self.file) if _is_notebook(self.file) else runpy.run_path(str(self.file), run_name="__main__")
        )

    def take_place(self) -> Path:
        assert self.file
        sys.argv = [str(self.file), *self.arguments]
        sys.path.insert(0, str(self.file.parent))
        return self.file


def program_of(options: Message) -> Program:
    """`options` has an `app` or a `command`."""
    if name := options.get("app"):
        return _application(Path(name).absolute())
    command = list(options["command"])
    at = next((at for at, word in enumerate(command) if word.lower().endswith((".py", ".ipynb"))), None)
    if at is None or not (file := Path(command[at]).absolute()).is_file():
        return Program(command)
    starters, rest = [Path(word).name for word in command[:at]], command[at + 1 :]
    if library := next((word for word in starters if word in LIBRARIES), None):
        return Program(command, file, library, rest[rest.index("--") + 1 :] if "--" in rest else ())
    if _is_notebook(file) and not any(word.startswith("python") for word in starters[-1:]):
        return _application(file)
    if "-m" not in starters and _starts_gradio(_text(file)):
        return Program(command, file, "gradio", rest)
    return Program(command)


def _application(file: Path) -> Program:
    if not file.is_file():
        raise Unusable(f"there is no file {file.name} in {file.parent}")
    if _is_notebook(file):
        return Program(file=file, library="gradio" if _starts_gradio("\n".join(code_cells(file))) else None)
    # The page may be drawn in a module that the file imports, or by a framework's own class.
    named = set(IMPORTS_LIBRARY.findall(_text(file))) or {
        name for each in file.parent.rglob("*.py") for name in IMPORTS_LIBRARY.findall(_text(each))
    }
    libraries = [name for name in LIBRARIES if name in named] or list(filter(find_spec, LIBRARIES))
    if not libraries:
        raise Unusable(f"{file.name} uses neither Streamlit, Chainlit nor Gradio. Name a plain program in `script`")
    return Program(file=file, library=libraries[0])


def _starts_gradio(text: str) -> bool:
    return bool(STARTS_GRADIO.search(text)) and ("gradio" in IMPORTS_LIBRARY.findall(text) or "GradioUI" in text)


def _is_notebook(file: Path) -> bool:
    return file.suffix.lower() == ".ipynb"


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
