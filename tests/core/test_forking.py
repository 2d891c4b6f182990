"""A control's fork must pass for a new interpreter. Both run the same harmless scripts."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgrade.fixtures.forking import run_forked

SCRIPTS = {
    "prints": "import os, sys; print('é', __name__, sys.argv == [__file__], flush=True); os.write(2, b'two')",
    "exits with a number": "print('kept'); raise SystemExit(300)",
    "exits with words": "raise SystemExit('why')",
    "is killed": "import os; os.kill(os.getpid(), 9)",
    "has only its three streams": "import os; print(sum(os.path.exists(f'/dev/fd/{n}') for n in range(3, 200)))",
    "may set a signal": "import signal; print(signal.signal(signal.SIGINT, signal.SIG_IGN).__name__)",
    "imports nothing of the project": "try:\n    import neighbour\nexcept ImportError as error:\n    print(error)",
    "is waited for with its children": "import os, time\nif not os.fork():\n    time.sleep(0.1)\n    print('late')",
}


@pytest.fixture
def script(tmp_path, monkeypatch):
    (tmp_path / "neighbour.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "script.py"


def forked(script):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run_forked, script).result()


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_ends_as_a_new_interpreter_does(script, name):
    script.write_text(SCRIPTS[name], encoding="utf-8")
    command = [sys.executable, "-I", "-S", "-X", "utf8", script]
    new = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    done = forked(script)
    assert (done.exit_code, done.output) == (new.returncode, new.stdout)


@pytest.mark.parametrize(("code", "said"), [("1 / 0", "ZeroDivisionError: division by zero"), ("(", "SyntaxError")])
def test_an_error_is_printed_and_fails_the_call(script, code, said):
    script.write_text(code)
    done = forked(script)
    assert done.exit_code == 1
    assert done.output.splitlines()[-1].startswith(said)


def test_text_that_is_no_utf8_reaches_the_control_which_chokes_on_it(script):
    script.write_text("print(chr(0xDCFF))")
    with pytest.raises(UnicodeDecodeError, match="0xff"):
        forked(script)


def test_it_is_a_child_that_leaves_nothing_for_the_next(script):
    script.write_text("import builtins, os; print(os.getppid(), hasattr(builtins, 'left')); builtins.left = 1")
    assert [forked(script).output for _ in range(2)] == [f"{os.getpid()} False\n"] * 2
