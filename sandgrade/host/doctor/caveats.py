"""What does not stop a range, but changes what a run can do or decide."""

import shutil
from collections.abc import Iterator

from docker.utils.config import load_general_config

from sandgrade.errors import SetupError
from sandgrade.system.programs import run_program

HELPER_SECONDS = 10
# Run in the probe container. Each line tells of something that the kernel withholds.
KERNEL_PROBE = """
[ -e /proc/sys/net/bridge/bridge-nf-call-iptables ] || echo "no-bridge-filter yes"
setpriv --reuid=1000 --regid=1000 --clear-groups bwrap --unshare-user --unshare-net --ro-bind / / true 2>/dev/null ||
  echo "no-user-namespace yes"
"""


def broken_credential_helpers() -> Iterator[str]:
    config = load_general_config()
    for name in sorted(filter(None, {config.get("credsStore"), *(config.get("credHelpers") or {}).values()})):
        if problem := _problem_with(helper := f"docker-credential-{name}"):
            yield (
                f"Docker's config names the credential helper {helper}, which {problem}. Images are built all the "
                "same, but pulled with no login.\nFor a private image, mend the helper or remove it from config.json."
            )


def _problem_with(helper: str) -> str | None:
    if not shutil.which(helper):
        return "is not installed"
    try:
        # This lists the registries, and no password.
        run_program([helper, "list"], "", "", timeout=HELPER_SECONDS)
    except SetupError as error:
        return None if "implemented" in error.cause else "fails"
    return None
