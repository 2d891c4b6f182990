"""Code and the host change one folder in any order. No byte of the host's is lost, and no update is dropped."""

import asyncio
import io
import json
import shutil
import tarfile
import tempfile
from contextlib import redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sandgrade.hardened.hardened_agent.sandbox import Block, DockerSandbox
from sandgrade.hardened.hardened_agent.work_dir import NotSaved, WorkDir

# Both sides run this. `d` can be a file or a folder.
EDITING = """
import contextlib, json, pathlib, shutil

def files_in(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("[!.]*") if path.is_file()}

def edit(root, edits):
    for action, name, text in edits:
        path = root / name
        with contextlib.suppress(OSError):
            if action == "delete":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            elif action == "move":
                path.rename(root / "b")
            else:
                path.parent.mkdir(exist_ok=True)
                with path.open(action) as file:
                    file.write(text)

def run(root, edits):
    before = files_in(root := pathlib.Path(root))
    edit(root, edits)
    print(json.dumps([before, files_in(root)]))
"""
exec(EDITING, editing := {})
files_in, edit = editing["files_in"], editing["edit"]

ACTIONS, NAMES = st.sampled_from(["a", "w", "delete", "move"]), st.sampled_from(["a", "b", "d", "d/e"])
EDITS = st.lists(st.tuples(ACTIONS, NAMES, st.sampled_from(["x", "y", ""])), max_size=3)


class InAContainer:
    def __init__(self, sandboxes, folder, copy_in):
        class Sandbox(DockerSandbox):
            def _run_blocks(self, blocks, output):
                exit_code = super()._run_blocks(blocks, output)
                self.meanwhile()
                return exit_code

        self._sandbox = sandboxes(Sandbox, work_dir=folder, copy_in=copy_in)

    def call(self, edits, meanwhile):
        self._sandbox.meanwhile = meanwhile
        return asyncio.run(self._sandbox.run([Block(f"{EDITING}\nrun('.', {edits})")]))

    def lose_the_files(self):
        asyncio.run(self._sandbox.stop())


class InAFolder:
    """A folder stands for the container, so that far more stories are tried."""

    def __init__(self, folder, copy_in):
        self._folder, self._inside = WorkDir(folder, copy_in), folder.with_name("inside")

    def call(self, edits, meanwhile):
        self._inside.mkdir(exist_ok=True)
        stale, packed = self._folder.pack()
        edit(self._inside, [("delete", name, "") for name in stale])
        if packed:
            with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
                archive.extractall(self._inside, filter="data")
        with redirect_stdout(output := io.StringIO()):
            editing["run"](self._inside, edits)
        meanwhile()
        with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
            archive.add(self._inside, ".")
        try:
            self._folder.unpack(made.getvalue())
        except NotSaved as refusal:
            return 1, f"{output.getvalue()}{refusal}"
        return 0, output.getvalue()

    def lose_the_files(self):
        self._folder.forget_the_sandbox()
        shutil.rmtree(self._inside, ignore_errors=True)


class SharedFolder(RuleBasedStateMachine):
    def __init__(self, make_sandbox):
        super().__init__()
        self.make_sandbox, self.sandbox = make_sandbox, None
        self.folder, self.serial = Path(tempfile.mkdtemp(), "work"), count()
        self.touched_by_the_host = set()

    @initialize(copy_in=st.booleans(), edits=EDITS)
    def begin(self, copy_in, edits):
        self.copy_in, self.sandbox = copy_in, self.make_sandbox(self.folder, copy_in)
        self.the_host_edits(edits)

    @rule(edits=EDITS)
    def the_host_edits(self, edits):
        """What it writes is like nothing else, so it is known wherever it turns up."""
        before = files_in(self.folder)
        edit(self.folder, [(action, name, f"<host {next(self.serial)}>") for action, name, _ in edits])
        self.hosts_last_word = after = files_in(self.folder)
        written = {name for name in after if after[name] != before.get(name) and "<host" in after[name]}
        self.touched_by_the_host = (self.touched_by_the_host | written) & set(after)

    @rule()
    def the_container_is_lost(self):
        self.sandbox.lose_the_files()

    @rule(edits=EDITS)
    def code_runs(self, edits):
        self.code_runs_while_the_host_edits(edits, [])

    @rule(edits=EDITS, meanwhile=EDITS)
    def code_runs_while_the_host_edits(self, edits, meanwhile):
        at_first = files_in(self.folder)

        exit_code, output = self.sandbox.call(edits, partial(self.the_host_edits, meanwhile))

        saw, left = json.loads(output.splitlines()[0])
        hosts, at_last = self.hosts_last_word, files_in(self.folder)
        changed = {name for name in saw | left if saw.get(name) != left.get(name)}
        assert not list(self.folder.rglob(".*"))
        if self.copy_in:
            assert saw == at_first
        else:
            assert saw.items() <= at_first.items()
            assert "<host" not in output
        if exit_code:
            assert at_last == hosts
            assert "No file was saved" in output
            only_writes = all(action in ("a", "w") for action, _, _ in edits)
            assert edits
            assert meanwhile or not (self.copy_in and only_writes), "it had no reason to fail"
            return
        for name in changed:
            assert hosts.get(name) == saw.get(name), "code replaced what it had not seen"
            assert name in left or name not in self.touched_by_the_host, "code deleted a file of the host's"
        expected = {name: (left if name in changed else hosts).get(name) for name in hosts | left}
        assert at_last == {name: text for name, text in expected.items() if text is not None}

    def teardown(self):
        if self.sandbox:
            self.sandbox.lose_the_files()
        shutil.rmtree(self.folder.parent)


def explore(make_sandbox, stories):
    how = settings(
        max_examples=stories, stateful_step_count=12, deadline=None, database=None, suppress_health_check=HealthCheck
    )
    run_state_machine_as_test(seed(1)(lambda: SharedFolder(make_sandbox)), settings=how)


def test_in_a_folder():
    explore(InAFolder, 100)


@pytest.mark.range
def test_in_a_container(sandboxes):
    explore(partial(InAContainer, sandboxes), 8)
