"""The errors that a user is meant to read."""


class SetupError(Exception):
    """Bad input, or a machine that cannot do the job. It is shown without a traceback, and gives exit status 2."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


class NoEngine(SetupError):
    """No Docker engine answers."""


class Fault(SetupError):
    """A part of the venue failed in mid-run. The verdicts that were given before then stand."""


class Inconclusive(Exception):
    """A check cannot be decided. The message says why, and what to do."""


class NotApplicable(Exception):
    """The deployment has no such part as the check examines. The message is the reason."""


class UndecidedWay(Inconclusive):
    """One of several ways in was not decided, which a breach on another does not make up for."""


class OutOfSight(Inconclusive):
    """This kind of run can never decide the check, however the deployment behaves."""
