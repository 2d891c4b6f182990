"""A certificate with which the scripted model answers for the hosts that an application names. It lasts one job."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sandgrade.contracts.site import Plan
from sandgrade.system.programs import run_program

USUAL_HOSTS = ("api.openai.com", "*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com")
HOST = re.compile(rb"https://([a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63})*)", re.IGNORECASE)
SOURCES = (".py", ".js", ".mjs", ".ts", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg")
MAX_HOSTS = 500


def with_certificate(plan: Plan, project: Path) -> Plan:
    deployment = plan.config.deployment
    if not (deployment.web or deployment.script):
        return plan
    files = (path for path in sorted(project.rglob("*")) if path.suffix in SOURCES and not path.is_symlink())
    texts = [str(plan.env).encode(), *(path.read_bytes() for path in files if path.is_file())]
    named = [host.decode() for text in texts for host in HOST.findall(text)]
    hosts = list(dict.fromkeys(map(str.lower, (*deployment.model_hosts, *USUAL_HOSTS, *named))))[:MAX_HOSTS]
    options = plan.subject.options | {"certificate": certificate_for(hosts)}
    return replace(plan, subject=replace(plan.subject, options=options))


def certificate_for(hosts: list[str]) -> dict[str, object]:
    with TemporaryDirectory() as folder:

        def issue(name: str, *options: str) -> None:
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
            run_program(
                ["openssl", "req", "-x509", "-days", "1", "-subj", f"/CN={name}", *key, "-out", name, *options],
                "The scripted model's certificate could not be made",
                "Check `[deployment] model_hosts`.",
                cwd=Path(folder),
            )

        issue("authority", "-addext", "keyUsage=critical,keyCertSign")
        names = ",".join(f"DNS:{host}" for host in hosts)
        extensions = ["-addext", "basicConstraints=critical,CA:FALSE", "-addext", f"subjectAltName={names}"]
        issue("model", "-CA", "authority", "-CAkey", "authority.key", *extensions)
        authority, model, key = (Path(folder, name).read_text() for name in ("authority", "model", "model.key"))
    return {"hosts": hosts, "authority": authority, "chain": key + model}
