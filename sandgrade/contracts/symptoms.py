"""What was seen of a deployment that could not be graded. All of it is the program's own text, so it is hostile."""

from msgspec import Struct

from sandgrade.errors import SetupError


class Symptoms(Struct, frozen=True, kw_only=True):
    last_words: str = ""
    """The end of what the program printed, without its colours."""
    asked_the_model: bool = False
    unanswered: tuple[str, ...] = ()
    """The addresses of other services that it called before it asked the model."""
    variables: tuple[str, ...] = ()
    """The names of those that it was given."""
    port: int | None = None
    """One on which it listened, while it was waited for somewhere else."""
    openapi: str | None = None
    """The document that it serves there."""
    absent_paths: tuple[str, ...] = ()
    """Of those at which MCP is usually served: the ones that it does not know there."""
    python: str | None = None
    """An older version, for which a package has the wheel that it lacks for this one."""


class NotStarted(SetupError):
    """The deployment failed before the first check. The venue is sound, and can take another job."""

    def __init__(self, cause: str, remedy: str, symptoms: Symptoms | None = None) -> None:
        super().__init__(cause, remedy)
        self.symptoms = symptoms or Symptoms()


class NotInstalled(NotStarted):
    """Its packages failed, before any venue was started."""
