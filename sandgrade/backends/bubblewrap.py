from collections.abc import Sequence

from sandgrade.backends import TIMEOUT_SECONDS, Backend, Sandbox
from sandgrade.backends.command import CommandSandbox, words

# bubblewrap has no defaults: it gives only what it is asked for. This asks for the least that Python runs on.
# Without --as-pid-1, bubblewrap's own first process shows the service's environment in /proc, despite --clearenv.
FLAGS = (
    "--unshare-all --die-with-parent --new-session --clearenv --as-pid-1 --ro-bind /usr /usr "
    "--symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
    "--proc /proc --dev /dev --tmpfs /tmp --chdir /tmp"
)


def build(flags: str | Sequence[str], timeout: float) -> Sandbox:
    return CommandSandbox(["bwrap", *words(flags), "/usr/bin/python3", "-"], timeout)


BACKEND = Backend(
    "bubblewrap for each call, with every namespace unshared or with your own flags",
    build,
    {"flags": FLAGS, "timeout": TIMEOUT_SECONDS},
)
