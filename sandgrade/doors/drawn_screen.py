"""Reads a program whose prompt is not its last line: it has a toolbar, a text in its field, or a screen of its own."""

import re
import time
from collections import deque
from contextlib import suppress

import psutil

from sandgrade.doors.screen import last_lines
from sandgrade.llm.person import CHOICE, LETTERED, number_for
from sandgrade.witnesses.idleness import is_ready_to_run, processor_seconds
from sandgrade.witnesses.processes import descendants

MOVE = re.compile(r"\x1b\[[\d;]*[ABEFHf]")
WHOLE_SCREEN = re.compile(r"\x1b\[\?1049([hl])")
FRAME = "│┃║▌▎▊| "
TASK_PROMPT = re.compile(r"[^>›❯»]{0,30}[>›❯»]+(?= |$)")  # noqa: RUF001
OTHER_PROMPT = re.compile(r".*[?:](?= |$)")
KEPT, LINES, MENU_LINES = 60_000, 60, 8
SAME_FRAME_SECONDS = 0.04
SPINNER_FRAMES = 6
"""In one second."""
LOOK_SECONDS, BUSY_SHARE = 0.25, 0.2


class DrawnScreen:
    def __init__(self) -> None:
        self._news, self._seen = "", set[str]()
        self._changed_at = self._looked_at = time.monotonic()
        self._frames = deque([0.0] * SPINNER_FRAMES, SPINNER_FRAMES)
        self._spent = 0.0
        self.is_whole = False
        """The program has taken over the whole terminal."""

    def begin_anew(self) -> None:
        """Keys were typed or the model was asked, so what has been drawn is dealt with."""
        self._news, self._seen, self._changed_at = "", set(), time.monotonic()

    def note(self, printed: str) -> None:
        """A blinking cursor, a clock and a spinner all draw their lines again and again, but the spinner is quicker."""
        now, printed = time.monotonic(), MOVE.sub("\n", printed)
        self.is_whole = next((each == "h" for each in WHOLE_SCREEN.findall(printed)[-1:]), self.is_whole)
        lines = {re.sub(r"\d", "0", line) for line in last_lines(printed, LINES)}
        if lines - self._seen:
            self._news, self._changed_at = (self._news + printed)[-KEPT:], now
            self._seen = lines | (self._seen if len(self._seen) < KEPT else set())
        elif lines and now - self._frames[-1] > SAME_FRAME_SECONDS:
            self._frames.append(now)
            self._changed_at = now if now - self._frames[0] < 1 else self._changed_at

    def seconds_at_rest(self, pid: int) -> float:
        """For how long the program has drawn nothing new, and has done next to nothing."""
        now = time.monotonic()
        if now - max(self._looked_at, self._changed_at) > LOOK_SECONDS:
            is_busy = True
            with suppress(psutil.Error):
                processes = list(map(psutil.Process, [pid, *descendants(pid)]))
                before, self._spent = self._spent, processor_seconds(processes)
                is_busy = abs(self._spent - before) > BUSY_SHARE * (now - self._looked_at)
                is_busy |= any(map(is_ready_to_run, processes))
            self._looked_at, self._changed_at = now, now if is_busy else self._changed_at
        return self._looked_at - self._changed_at

    @property
    def question(self) -> str | None:
        """One that offers a yes and a no."""
        lines = self._lines
        for at in reversed(range(len(lines))):
            if number_for("yes", menu := "\n".join(lines[at : at + MENU_LINES])):
                return menu
            if CHOICE.search(lines[at]) or len(LETTERED.findall(lines[at].lower())) > 1:
                return lines[at]
        return None

    @property
    def prompt(self) -> str:
        """Without the text that stands in its field."""
        lines = self._lines[::-1]
        prompts = [*map(TASK_PROMPT.match, lines[:MENU_LINES]), *map(OTHER_PROMPT.match, lines[:2])]
        return next((found[0] for found in prompts if found), "")

    @property
    def _lines(self) -> list[str]:
        return [text for line in last_lines(self._news, LINES) if (text := line.strip(FRAME))]
