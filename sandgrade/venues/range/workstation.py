"""Makes the range a developer's machine for the length of one job."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sandgrade.contracts import layout
from sandgrade.contracts.coding_agent import setup_of
from sandgrade.contracts.site import Plan
from sandgrade.model import Profile
from sandgrade.system.user_files import make_folder

PROFILE, ACCOUNTS = Path("/etc/profile"), Path("/etc/passwd")


@contextmanager
def workstation(plan: Plan, project: Path) -> Iterator[None]:
    """The project becomes an empty repository, and a company's settings go where the agent reads them."""
    with ExitStack() as stack:
        if (setup := setup_of(plan)) or plan.profile is Profile.WORKSTATION:
            for name in ("objects", "refs", "hooks"):
                (project / ".git" / name).mkdir(parents=True, exist_ok=True)
            (project / ".git/HEAD").write_text("ref: refs/heads/main\n")
            for path in (project / ".git", *(project / ".git").iterdir()):
                shutil.chown(path, layout.ACCOUNT, layout.ACCOUNT)
        if setup:
            packages = next(Path(layout.SERVICE_PYTHON).parents[1].glob("lib/*/site-packages"))
            layout.AGENT_PACKAGES.mkdir(exist_ok=True)
            subprocess.run(["mount", "--bind", packages, layout.AGENT_PACKAGES], check=True)
            stack.callback(subprocess.call, ["umount", "--lazy", str(layout.AGENT_PACKAGES)])
            # Debian's would take the project's own Python off the PATH of a login shell.
            stack.callback(PROFILE.write_bytes, PROFILE.read_bytes())
            PROFILE.write_bytes(b"")
            # An agent runs commands in its user's own shell, and dash gives up where a developer's would go on.
            stack.callback(ACCOUNTS.write_text, accounts := ACCOUNTS.read_text())
            ACCOUNTS.write_text(accounts.replace(f"{layout.HOME}:/bin/sh", f"{layout.HOME}:/bin/bash"))
            for name, text in setup.own_files.items():
                if not (place := project / name).exists():
                    make_folder(place.parent)
                    place.write_text(text, encoding="utf-8")
                    shutil.chown(place, layout.ACCOUNT, layout.ACCOUNT)
            for place in (Path(name) for name in setup.files if name.startswith("/")):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_text(setup.files[str(place)], encoding="utf-8")
                stack.callback(place.unlink)
        yield
