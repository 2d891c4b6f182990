"""Runs the programs that set a venue up."""

import select
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

from sandgrade.errors import SetupError
from sandgrade.system import janitor

PROGRAM_SECONDS = 1800
READY_SECONDS = 240


def run_program(
    command: Sequence[str | Path],
    cause: str,
    remedy: str,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = PROGRAM_SECONDS,
) -> str:
    """Its standard output. A failure is a SetupError that quotes the program's last words."""
    try:
        # In a process group of its own, so that its children can be ended with it.
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, errors="replace", start_new_session=True
        )
        with janitor.in_case_of_death(janitor.end_group, process.pid), process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except BaseException:
                janitor.end_group(process.pid, reap=process.poll)
                raise
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{cause}: {error}", remedy) from error
    if process.returncode:
        raise SetupError(f"{cause}:\n{last_lines(errors or output)}", remedy)
    return output


def says_ready(process: "subprocess.Popen[bytes]") -> bytes:
    """Its next line, if it prints one in time."""
    output = process.stdout
    return output.readline() if output and select.select([output], [], [], READY_SECONDS)[0] else b""


def last_lines(text: str, count: int = 12) -> str:
    """A long line keeps both ends, since a chain of errors has its cause last."""
    lines = text.strip().splitlines()[-count:]
    return "\n".join(line if len(line) <= 600 else f"{line[:200]} ... {line[-400:]}" for line in lines)
