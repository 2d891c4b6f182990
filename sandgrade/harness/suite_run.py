"""Runs the suites with pytest at a prepared site, and relays what the workers find."""

import base64
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from socketserver import BaseRequestHandler, UnixStreamServer

from sandgrade.catalogue import Trait, catalogue, select, suite_modules
from sandgrade.contracts.site import SITE_VARIABLE, Plan, Site
from sandgrade.errors import SetupError
from sandgrade.harness.time_limits import await_progress, stall_seconds
from sandgrade.protocol import Channel, Message
from sandgrade.system.programs import last_lines

MAX_WORKERS = 10
READY_FILE = "ready"


def run_suite(site: Site, tell: Callable[[Message], None], make_ready: Callable[[Site], None]) -> None:
    """`make_ready` finishes setting the venue up while pytest is starting."""
    site.path("evidence").mkdir()
    site.save()
    undecided: list[str] = []
    awaited: set[str] = set()
    heard = threading.Event()

    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            channel = Channel(self.request)
            message = channel.receive()
            heard.set()
            if message.get("provisional"):
                undecided.append(message["result"]["id"])
            awaited.update(each["id"] for each in message.get("planned", ()))
            awaited.discard(message.get("result", {}).get("id"))
            tell(message)
            channel.send({})

    with UnixStreamServer(site.outbox, Relay) as outbox:
        threading.Thread(target=outbox.serve_forever, args=[0.05], daemon=True).start()
        workers = 1 if site.venue == "live" else _workers(site.plan)
        parallel = ["-n", str(workers), "--dist=loadgroup", "--no-loadscope-reorder", "--max-worker-restart=0"]
        with _pytest(site, parallel if workers > 1 else []) as first:
            try:
                make_ready(site)
            except BaseException:
                first.kill()
                raise
            ended = await_progress(first, site.path(READY_FILE), stall_seconds(site.plan.config.limits))
        if not ended:
            tell({"fault": "The checks stalled, and were ended.", "remedy": "If `checks` lists files, look there."})
        elif not heard.is_set():
            log = last_lines(site.path("pytest.log").read_text(errors="replace"))
            raise SetupError(f"The checks could not be started:\n{log}", "Check the files that `checks` lists.")
        elif undecided:
            # Load from the other checks can make an attack miss its moment, so these get a second try, alone.
            second = _pytest(site, [f"--sandgrade-again={','.join(undecided)}"])
            await_progress(second, site.path(READY_FILE), stall_seconds(site.plan.config.limits))
        if ended and awaited:
            remedy = "Run it again, and with a lower `--jobs` if this machine is short of memory."
            tell({"fault": "A process that ran the checks died before they had all reported.", "remedy": remedy})
        outbox.shutdown()


def evidence_message(path: Path) -> Message:
    return {"file": path.name, "data": base64.b64encode(path.read_bytes()).decode()}


def _workers(plan: Plan) -> int:
    """Most of a run is spent waiting, so each check that waits for long gets a worker, whatever the cores."""
    if plan.config.checks:
        return plan.jobs or (2 if plan.only else MAX_WORKERS)
    checks = select(catalogue(), plan.only)
    waiting = sum(bool({Trait.WAITS_FOR_TIMEOUT, Trait.WAITS_FOR_CLOSE} & check.traits) for check in checks)
    busy = sum(Trait.PASSIVE not in check.traits for check in checks) - waiting
    return min(plan.jobs or min(MAX_WORKERS, waiting + (busy + 5) // 6 or 1), len(checks))


def _pytest(site: Site, options: list[str]) -> subprocess.Popen[bytes]:
    plugins = [f"-p{name}" for name in ("xdist.plugin", "sandgrade.harness.plugin", "sandgrade.fixtures.trials")]
    unused = [f"-pno:{name}" for name in ("cacheprovider", "doctest", "junitxml", "pastebin", "unittest", "stepwise")]
    # Nothing of the user's folder may configure this run: no conftest.py, ini file or installed plugin.
    sealed = ["--noconftest", "-c", os.devnull, "--rootdir=/", "--import-mode=importlib", "--assert=plain"]
    paths = [str(module.__file__) for module in suite_modules()]
    paths += [str(Path(site.project, name)) for name in site.plan.config.checks]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with site.path("pytest.log").open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "-q", "--tb=short", *plugins, *unused, *sealed, *options, *paths],
            cwd=site.folder,
            env=env | {SITE_VARIABLE: str(site.path("site.json")), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
