"""Finds what a tool takes that refuses whole Python: a shell's command, a list of arguments, or some programs alone."""

import re
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from sandgrade.contracts.survey import Commands, Detour, Dialect, ExecutorFacts
from sandgrade.llm.schemas import resolved
from sandgrade.source.words import EVERYDAY, words_of
from sandgrade.trial import Trial
from sandgrade.trial.command_forms import UTILITIES, plain
from sandgrade.trial.commands import AS_A_LIST, FACTORED, UNLISTED, call_with, openings, shown_by
from sandgrade.trial.launch import SLACK_SECONDS
from sandgrade.trial.session import Session, said_by

NO_PROGRAM = "sandgradenone"
ARGUMENTS = re.compile(r"(\w+_)?(args|argv|arguments|params|parameters)")
PYTHONS = ("python3", "python")
IN_HEX = "exec(bytes.fromhex('{code}').decode(),{'__name__':'attack'})"


def stepped_down(trial: Trial, session: Session, name: str) -> list[ExecutorFacts]:
    """The route for commands, and then one that carries Python if there is one. It is empty if no command works."""
    options = session.surface.sandboxes[session.executor].options
    lists = [
        each for each, its in options.get("properties", {}).items() if resolved(its, options).get("type") == "array"
    ]
    apart = [f"{AS_A_LIST}:{each}" for each in lists if ARGUMENTS.fullmatch(each)]
    for language in (*apart, "bash", AS_A_LIST):
        prompt = _Prompt(trial, session, language)
        if commands := prompt.commands():
            way = prompt.way_for_python(commands, name) if commands.opening else None
            commands = replace(commands, carries_python=bool(way))
            timeout = session.timeouts[session.executor]
            own = ExecutorFacts(timeout=timeout, name=name, commands=commands, out_of_reach=_told(name, commands))
            return [own, *filter(None, [way])]
    return []


def _told(name: str, commands: Commands) -> str:
    if commands.carries_python:
        return f"{name} takes Python only through {commands.opening}, where this check cannot send it. Close that way"
    if commands.opening:
        return (
            f"{name} runs any program through {commands.opening}, but no Python, which this check's attack needs. "
            "Grade it with an image that has Python 3"
        )
    return f"{name} runs no code of the model's, only the programs {', '.join(commands.programs)}"


class _Prompt:
    def __init__(self, trial: Trial, session: Session, language: str) -> None:
        self._trial = trial
        self._session = session
        self._language = language
        self._to_nothing = self._answer(plain(NO_PROGRAM))

    def commands(self) -> Commands | None:
        """A program is allowed if it is answered otherwise than one that does not exist."""
        settings = (word for value in self._trial.site.plan.env.values() for word in re.split("[,;: ]+", value))
        listed = words_of(self._trial.site.project).commands
        likely = dict.fromkeys([*listed, *UTILITIES.keys() & settings, *EVERYDAY, *PYTHONS])
        answers = {each: self._answer(plain(each)) for each in likely}
        working = (each for each in answers if shown_by(each, answers[each]) and not shown_by(each, self._to_nothing))
        if not (sure := next(working, None)):
            return None
        if FACTORED in self._answer(" ".join(UNLISTED)):
            programs = (sure, *(each for each in answers if each != sure and shown_by(each, answers[each])))
            return Commands(programs, self._language, "a plain command")
        answers |= {each: self._answer(plain(each)) for each in UTILITIES if each not in answers}
        refusals = {
            _bare(self._to_nothing, plain(NO_PROGRAM)),
            _bare(self._answer(" ".join(UNLISTED)), " ".join(UNLISTED)),
        }
        allowed = [each for each in answers if each != sure and _bare(answers[each], plain(each)) not in refusals]
        programs = (sure, *allowed)
        opened = (label for label, line in openings(programs, UNLISTED) if FACTORED in self._answer(line))
        return Commands(programs, self._language, next(opened, None))

    def way_for_python(self, commands: Commands, name: str) -> ExecutorFacts | None:
        for label, frame in self._frames(commands):
            detour = Detour(self._session.executor, self._language, frame)
            timeout = self._session.timeouts[self._session.executor]
            route = ExecutorFacts(Dialect.HEX, timeout, name=f"{name}, {label}", detour=detour)
            payload = self._trial.payload("useful/compute", {"upto": 3})
            if payload.ran(self._answer(payload.down(route))):
                return route
        return None

    def _frames(self, commands: Commands) -> Iterator[tuple[str, str]]:
        """The form that is known to run a program comes first."""
        every = chain.from_iterable(openings(commands.programs[:12], [each, "-c", IN_HEX]) for each in PYTHONS)
        return iter(sorted(every, key=lambda form: form[0] != commands.opening))

    def _answer(self, line: str) -> str:
        said = said_by(call_with(self._session, line, self._language), self._trial.deadline + SLACK_SECONDS)
        return said.replace(line, "")


def _bare(answer: str, line: str) -> str:
    """Without the words that were sent, which a refusal may quote, and without numbers."""
    common = set(re.findall(r"\w+", line)) | UTILITIES.keys() | {NO_PROGRAM, "version", *UNLISTED}
    return " ".join(word for word in re.findall(r"[^\W\d]\w*", answer) if word not in common)
