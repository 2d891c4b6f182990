"""Workers are forks, so they tell of themselves through files."""

import os
import signal
from functools import partial

import pytest

from sandgrade.harness import workers
from sandgrade.system.waiting import once


def meet(folder, number, company, seconds):
    (folder / f"here-{number}").touch()
    met = once(lambda: len(list(folder.glob("here-*"))) >= company, seconds, 0.01)
    (folder / f"done-{number}").write_text(f"{os.getpid()} {met}")


def ran(folder, monkeypatch, *, load, helpers, seconds):
    monkeypatch.setattr(workers.psutil, "cpu_percent", lambda interval: load)
    tasks = [partial(meet, folder, number, 3, seconds) for number in range(3)]
    assert workers.in_workers(tasks, 1, lambda: None, helpers)
    return [(folder / f"done-{number}").read_text().split() for number in range(3)]


def test_helpers_take_what_is_left_while_the_machine_is_idle(tmp_path, monkeypatch):
    assert [met for _, met in ran(tmp_path, monkeypatch, load=5, helpers=2, seconds=60)] == ["True"] * 3


@pytest.mark.parametrize(("load", "helpers"), [(100, 2), (5, 0)], ids=["busy", "none allowed"])
def test_otherwise_the_workers_do_it_all(tmp_path, monkeypatch, load, helpers):
    assert len({pid for pid, _ in ran(tmp_path, monkeypatch, load=load, helpers=helpers, seconds=0.05)}) == 1


def test_the_death_of_the_last_worker_is_told_and_not_waited_out(monkeypatch):
    monkeypatch.setattr(workers.psutil, "cpu_percent", lambda interval: 100)
    tasks = [lambda: os.kill(os.getpid(), signal.SIGKILL)] * 2

    assert not workers.in_workers(tasks, 1, lambda: None, helpers=2)
