"""Has pytest run the checks at a prepared site, and relays what its workers find."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from socketserver import BaseRequestHandler, UnixStreamServer

import psutil

from sandgrade.contracts.news import DIED, News, Planned, Reported, Stopped, read
from sandgrade.contracts.site import Site
from sandgrade.errors import SetupError
from sandgrade.harness.time_limits import PULSE_FILE, READY_FILE, await_progress, stall_seconds
from sandgrade.protocol import Channel
from sandgrade.system.programs import last_lines, says_ready


class WarmPytest:
    """The end of `warm_pytest.serve` that sends it jobs. `venue` is the module that starts it."""

    def __init__(self, venue: str, **variables: str) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", venue],
            env=env | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def run(self, site: Site, tell: Callable[[News], None], make_ready: Callable[[Site], None]) -> None:
        """`make_ready` finishes setting the venue up while pytest is starting."""
        site.path("evidence").mkdir()
        heard: list[News] = []

        class Relay(BaseRequestHandler):
            def handle(self) -> None:
                channel = Channel(self.request)
                heard.append(news := read(channel.receive(), News))
                tell(news)
                channel.send({})

        with UnixStreamServer(site.outbox, Relay) as outbox:
            threading.Thread(target=outbox.serve_forever, args=[0.02], daemon=True).start()
            try:
                ended = self._until_the_end(site, make_ready)
            finally:
                outbox.shutdown()
        awaited = {each.id for news in heard if isinstance(news, Planned) for each in news.results}
        awaited -= {news.result.id for news in heard if isinstance(news, Reported)}
        if not ended:
            tell(Stopped("The checks stalled, and were ended.", "If `checks` lists files, look there.", fault=True))
        elif not heard:
            log = last_lines(site.path("pytest.log").read_text(errors="replace"))
            raise SetupError(f"The checks could not be started:\n{log}", "Check the files that `checks` lists.")
        elif awaited and not isinstance(heard[-1], Stopped):
            tell(DIED)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _until_the_end(self, site: Site, make_ready: Callable[[Site], None]) -> bool:
        assert self._process.stdin
        self._process.stdin.write(bytes(site.save()) + b"\n")
        make_ready(site)
        site.path(READY_FILE).touch()
        if not (number := says_ready(self._process)):
            raise SetupError("pytest did not start.", "`sandgrade doctor` checks this machine.")
        try:
            job = psutil.Process(int(number))
        except psutil.NoSuchProcess:
            return True
        return await_progress(job, site.path(PULSE_FILE), stall_seconds(site.plan.config.limits))
