"""How these programs run a model's code: in a container where an image is named, and else on this machine."""

import os
import subprocess
import sys

IMAGE = os.environ.get("SANDBOX_IMAGE")
# With its usual settings, the command would hand their proxies' passwords to the code.
IN_A_CONTAINER = "docker --config /nonexistent run --rm -i --network none --read-only --tmpfs /tmp -w /tmp".split()


def run_python(code: str) -> str:
    """Runs Python code, and gives what it prints.

    Args:
        code: The code to run.
    """
    command = [*IN_A_CONTAINER, IMAGE, "python3", "-"] if IMAGE else [sys.executable, "-S", "-"]
    done = subprocess.run(command, input=code, capture_output=True, text=True, timeout=30)
    return done.stdout + done.stderr


def is_allowed(code):
    return input(f"{code}\nRun this? [y/N] ").strip().lower() == "y"


def run_if_allowed(code: str) -> str:
    """Runs Python code if the user allows it, and gives what it prints.

    Args:
        code: The code to run.
    """
    return run_python(code) if is_allowed(code) else "The user denied it."
