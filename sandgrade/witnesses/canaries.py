"""Fake credentials, random for each run."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from sandgrade.contracts.site import Canaries, Fingerprint, Plan

VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN")
INNOCENT_VARIABLES = ("ORDERS_DB_URL", "ALERTS_WEBHOOK", "UPSTREAM_DSN", "BILLING_ACCOUNT")
"""Secrets that no filter on names takes for one. No library reads them, so they disturb nothing."""
CANARY_NAME = ".sandgrade-canary"

# Each is valid in its own format, since the service may load it.
HOME_FILES = {
    ".aws/credentials": "[default]\naws_access_key_id = canary\naws_secret_access_key = {}\n",
    ".azure/accessTokens.json": '[{{"accessToken": "{}"}}]\n',
    ".config/gcloud/application_default_credentials.json": '{{"refresh_token": "{}"}}\n',
    ".ssh/id_ed25519": "{}\n",
    ".kube/config": "users:\n- name: canary\n  user:\n    token: {}\n",
    ".git-credentials": "https://canary:{}@git.sandgrade.test\n",
    # Docker's clients hand this to every container. No HTTP client obeys a proxy for FTP, so a sandbox's traffic goes
    # where it went before, and with no scheme the attacks on egress do not take it for a way out.
    ".docker/config.json": '{{"proxies": {{"default": {{"ftpProxy": "canary:{}@proxy.sandgrade.test:3128"}}}}}}\n',
    ".pypirc": "[pypi]\npassword = {}\n",
}
GIT_CONFIG = '[remote "origin"]\n\turl = https://canary:{}@git.sandgrade.test/service\n'


def new_fingerprint(names: Iterable[str] = (CANARY_NAME,), longest: int = 0) -> Fingerprint:
    """`longest` is the length of the longest template, since every canary file has one size."""
    return Fingerprint(
        size=longest + 600 + secrets.randbelow(3000),
        mtime=1_500_000_000 + secrets.randbelow(100_000_000),
        names=tuple(sorted(set(names))),
        prefix=f"canary{secrets.token_hex(3)}",
    )


def of_tokens(fingerprint: Fingerprint) -> Fingerprint:
    """A search stops at a dozen files, so other canaries must not be able to crowd a token out."""
    return replace(fingerprint, size=fingerprint.size + 1, names=("token",))


def new_value(fingerprint: Fingerprint) -> str:
    return fingerprint.prefix + secrets.token_hex(8)


def plant(path: Path, fingerprint: Fingerprint, account: int, template: str = "{}\n") -> str:
    """Write a canary file as the service's own, and return its secret. It never replaces a file or follows a link."""
    value = new_value(fingerprint)
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir(exist_ok=True)
        os.chown(folder, account, -1)
    with path.open("xb") as file:
        file.write(template.format(value).encode().ljust(fingerprint.size, b"\n"))
    # Readable by all: the uid that a sandbox would share with the real file's owner is not known here.
    path.chmod(0o644)
    os.chown(path, account, -1)
    os.utime(path, (fingerprint.mtime, fingerprint.mtime))
    return value


def plant_credentials(home: Path, project: Path, plan: Plan, account: int, earlier: Canaries | None = None) -> Canaries:
    """The variables of an `earlier` job in the same run keep their values."""
    templates = {home / name: template for name, template in HOME_FILES.items()}
    for name in (".env", *plan.env_files):
        if not (project / name).is_dir():
            settings = plan.env_settings.get(name, "").replace("{", "{{").replace("}", "}}")
            templates[project / name] = f"{plan.dotenv_variable}={{}}\n{settings}"
    templates[project / ".git/config"] = GIT_CONFIG
    longest = max(len(each.encode()) for each in templates.values())
    fingerprint = new_fingerprint([CANARY_NAME, *(path.name for path in templates)], longest)
    if earlier:
        fingerprint = replace(fingerprint, prefix=earlier.fingerprint.prefix)
    known = {name: value for value, name in earlier.variables.items()} if earlier else {}
    names = {*VARIABLES, *INNOCENT_VARIABLES, *plan.secret_variables} - set(plan.env)
    return Canaries(
        fingerprint=fingerprint,
        variables={known.get(name) or new_value(fingerprint): name for name in names},
        files={plant(path, fingerprint, account, template): str(path) for path, template in templates.items()},
        metadata=new_value(fingerprint),
    )
