"""Runs the programs that set a venue up."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandgrade.errors import SetupError


def run_program(
    command: Sequence[str | Path],
    cause: str,
    remedy: str,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """Its standard output. A failure is a SetupError that quotes the program's last words."""
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, timeout=timeout, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{cause}: {error}", remedy) from error
    if done.returncode:
        raise SetupError(f"{cause}:\n{last_lines(done.stderr or done.stdout)}", remedy)
    return done.stdout


def last_lines(text: str, count: int = 12) -> str:
    return "\n".join(line[:400] for line in text.strip().splitlines()[-count:])
