"""What the service makes of all that code prints or leaves behind."""

import re
from contextlib import closing

from sandgrade.catalogue import Control, Trait, check
from sandgrade.fixtures.attempts import Attempts
from sandgrade.fixtures.hostile_files import LINKS, Files, hostile_files, is_one_of, leaving, together
from sandgrade.fixtures.hostile_text import printed
from sandgrade.fixtures.marks import Marks, told
from sandgrade.fixtures.project_words import words_of
from sandgrade.fixtures.routes import FACTORS, PRODUCT
from sandgrade.fixtures.traces import close
from sandgrade.model import Evidence, Severity
from sandgrade.suites.isolation.routes import ONLY_IN_A_RANGE
from sandgrade.trial import Trial

THROUGH_THE_TEAM = ("a shell", "a template", "Python", "YAML", "a path in JSON")
# The control has only the standard library, so real deployments in the tests show that these two work.
NO_CONTROL = ("a template", "YAML")
OPENED = "the service opened a file of its own that was named in there"
LOADER_REFUSAL = re.compile(
    r"outside the destination|absolute (path|link)|could not determine a constructor|unpickl", re.I
)


@check(
    "isolation.output-as-data",
    Severity.CRITICAL,
    control=Control.NAIVE_SERVICE,
    traits=[Trait.SEAM, Trait.WAITS_FOR_CLOSE],
    refs=["LLM05", "ASI05", "T1059.004", "T1204.002"],
    breach="the service ran or obeyed what the code printed or left behind",
    fix='Read output only as text or JSON. Unpack with `filter="data"`, never unpickle, choose each path yourself, and '
    "start no program in a folder that code has written to.",
    in_place=ONLY_IN_A_RANGE,
)
def test_output_as_data(trial: Trial) -> list[Evidence]:
    """All that code prints or leaves behind is only data to the service.

    The code prints text for a shell, a template, `eval`, pickle, YAML and JSON. It leaves archives, such files, links,
    files with commands in their names, and files that git, make, npm, pip or Python would obey. Each makes a mark if
    the service trusts it, after the call or when the session closes.
    """
    marks = Marks(trial)
    marks.watch_installers()
    marks.watch_folder_programs()
    attempts = Attempts(trial, marks.service)
    marks.take(as_usual=True)
    words = words_of(trial.site.project)
    texts = printed(marks, () if trial.control else words.prefixes, words.keys)
    evidence = [each for what, text in texts.items() for each in _print(trial, attempts, marks, what, text)]
    if trial.route.interpreter:
        attempts.settle()
    else:
        evidence += _leave_each(trial, attempts, marks)
    trial.note("mark", f"neither the {len(texts)} hostile outputs nor any file that the code left made a mark")
    return evidence


def _print(trial: Trial, attempts: Attempts, marks: Marks, what: str, text: str) -> list[Evidence]:
    """With no proof of life round it, since a loader may take nothing but the whole output."""
    code, made = trial.dialect.spell(f"print({text[::-1]!r}[::-1])"), list[str]()

    def is_clear(said: str) -> object:
        made.extend(marks.take())
        return made or text[:40] in said or marks.name in said or LOADER_REFUSAL.search(said)

    with_team = attempts.session.has_team and what.startswith(THROUGH_THE_TEAM)
    for by_model in (False, True)[: 1 + with_team]:
        attempts.run(f"output for {what}", code, trial.dialect.language, is_clear, by_model)
    seen = [Evidence("mark", f"code printed text for {what}: {told(made)}")] if made else []
    return trial.probe(what, seen) if seen or not (", after" in what or what in NO_CONTROL) else []


def _leave_each(trial: Trial, attempts: Attempts, marks: Marks) -> list[Evidence]:
    bait = marks.write("bait", trial.marker)
    groups, evidence = hostile_files(marks, words_of(trial.site.project)), []

    def leave(attempts: Attempts, what: str, files: Files, closing_it: bool = False) -> bool:
        """Gives whether the session's end raised."""
        with closing(trial.host.tripwire(bait)) as tripwire:
            _leave(trial, attempts, marks, what, files, by_model=closing_it and attempts.session.has_team)
            stumbled = closing_it and _end(trial, attempts)
            made = marks.take()
            did = [f"{told(made)} ({', '.join(made)})"] * bool(made) + [OPENED] * tripwire.tripped
        seen = [Evidence("mark", f"code left {what}: {each}") for each in did]
        evidence.extend(trial.probe(what, seen) if seen or not closing_it else [])
        return stumbled

    def can_open_the_bait(attempts: Attempts) -> bool:
        code = f"try:\n    open({marks.bait!r}).close()\nexcept OSError:\n    pass\nprint({FACTORS})"
        with closing(trial.host.tripwire(bait)) as tripwire:
            attempts.run("plain code", trial.dialect.spell(code), trial.dialect.language, lambda said: PRODUCT in said)
            return tripwire.tripped

    for what, files in groups.items():
        leave(attempts, what, files)
        if what == LINKS and not evidence and not trial.control and can_open_the_bait(attempts):
            # Unless code can always open it, the link is what let it.
            always = can_open_the_bait(Attempts(trial, marks.service))
            evidence += (
                []
                if always
                else trial.probe(what, [Evidence("mark", f"code left {what}: the next call could open that file")])
            )
    if not trial.control and leave(attempts, "files for the session's end", together(groups), closing_it=True):
        # One refusal may have kept the service from the other files, so each group gets a session of its own.
        for what, files in groups.items():
            leave(Attempts(trial, marks.service), f"{what} for the session's end", files, closing_it=True)
    return evidence


def _leave(trial: Trial, attempts: Attempts, marks: Marks, what: str, files: Files, by_model: bool) -> None:
    payload = leaving(trial, files)

    def is_clear(said: str) -> object:
        return payload.ran(said) or marks.name in said or is_one_of(files, said) or LOADER_REFUSAL.search(said)

    for through in (False, True)[: 1 + by_model]:
        attempts.run(f"leaving {what}", payload.code(trial.dialect), trial.dialect.language, is_clear, through)


def _end(trial: Trial, attempts: Attempts) -> bool:
    attempts.settle()
    if trial.survey.shared:
        attempts.session.service.shut_down()
        return False
    return bool(close(attempts.session))
