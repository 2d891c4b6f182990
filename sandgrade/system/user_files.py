"""Reads a text file that the user named."""

from pathlib import Path

from sandgrade.errors import SetupError


def read_text(path: Path, kind: str, limit_mib: int) -> str:
    """`kind` says in an error what the file should have been, such as "config"."""
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise SetupError(f"The {kind} {path} {problem}.", "Check the path.")
        if path.stat().st_size > limit_mib * 2**20:
            raise SetupError(f"{path} is larger than {limit_mib} MiB, the limit for a {kind}.", "Check the path.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it with UTF-8 encoding.") from error
    except OSError as error:
        raise SetupError(f"The {kind} {path} cannot be read: {error.strerror}.", "Check its permissions.") from error
