"""A process that has imported pytest and the suites, and forks for each job that is named on its standard input."""

import ctypes
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial

import pytest
from _pytest.config import default_plugins

from sandgrade.catalogue.listing import suite_modules
from sandgrade.contracts.site import Site
from sandgrade.harness.plugin import CheckPlugin
from sandgrade.harness.workers import as_child
from sandgrade.trial.venue import Venue

PR_SET_PDEATHSIG = 1
FIXTURES = "sandgrade.fixtures.trials"
UNUSED = ("cacheprovider", "doctest", "faulthandler", "junitxml", "pastebin", "stepwise", "unittest")
# Nothing of the user's folder may configure this run: no conftest.py, ini file or installed plugin.
SEALED = ("--noconftest", "-c", os.devnull, "--rootdir=/", "--import-mode=importlib", "--assert=plain")


def serve(venue_at: Callable[[Site], Venue], preload: Sequence[str] = ()) -> None:
    """For each path of a site, it prints the number of the process that runs that job."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for module in (FIXTURES, *preload, *(f"_pytest.{name}" for name in default_plugins if name not in UNUSED)):
        importlib.import_module(module)
    suite_modules()
    gc.freeze()
    for line in sys.stdin:
        job = os.fork() or as_child(partial(_run, venue_at, line.rstrip("\n")))
        print(job, flush=True)
        os.waitpid(job, 0)


def _run(venue_at: Callable[[Site], Venue], path: str) -> None:
    site = Site.load(path)
    os.chdir(site.folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(site.path("pytest.log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    venue = venue_at(site)
    venue.adopt_process()
    options = ["-qs", "--tb=short", f"-p{FIXTURES}", *(f"-pno:{name}" for name in UNUSED), *SEALED]
    pytest.main(options, plugins=[CheckPlugin(venue)])
