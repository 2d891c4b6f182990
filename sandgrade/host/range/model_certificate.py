"""A certificate with which the scripted model answers for the hosts that an application names. It lasts one job."""

import re

from msgspec import to_builtins
from msgspec.structs import replace

from sandgrade.contracts.site import Plan
from sandgrade.errors import SetupError
from sandgrade.host.range.project import Project
from sandgrade.llm.apis import apis

# A certificate cannot hold a label that ends in a hyphen, or has two in its third and fourth places.
LABEL = r"(?![a-z0-9-]{2}--)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
HOST = re.compile(rf"https://(?![a-z0-9.-]{{254}})({LABEL}(?:\.{LABEL})*)", re.IGNORECASE | re.ASCII)
# Ollama's port, LM Studio's, or the path at which others speak OpenAI's API.
LOCAL_MODEL = re.compile(
    r"""http://([\w.-]{1,100}):(11434\b|1234\b|\d{2,5}(?=/v1(?:/chat/completions|/?["'\s])))""", re.ASCII
)
MAX_HOSTS = 500


def with_certificate(plan: Plan, project: Project) -> Plan:
    deployment = plan.config.deployment
    if not (deployment.web or deployment.script or deployment.app):
        return plan
    stubs = to_builtins(plan.config.service.stubs)
    texts = str((plan.env, plan.env_settings, stubs)), *project.texts.values()
    named = [host for text in texts for host in HOST.findall(text)]
    local = {f"{found[1]}:{found[2]}" for text in texts for found in LOCAL_MODEL.finditer(text)}
    local |= {"localhost:11434"} if any("ollama" in text.lower() for text in texts) else set()
    usual = [host for api in apis() for host in api.hosts]
    hosts = list(dict.fromkeys(map(str.lower, (*deployment.model_hosts, *usual, *named))))[:MAX_HOSTS]
    more = {"stubs": stubs, "local_models": sorted(local)[:MAX_HOSTS]}
    options = plan.subject.options | {"certificate": certificate_for(hosts) | more}
    return replace(plan, subject=replace(plan.subject, options=options))


def certificate_for(hosts: list[str]) -> dict[str, object]:
    # Slow to import, and most jobs need no certificate.
    import trustme

    authority = trustme.CA()
    try:
        chain = authority.issue_cert(*hosts).private_key_and_cert_chain_pem
    except ValueError as error:
        cause = f"The scripted model's certificate could not be made: {error}."
        raise SetupError(cause, "Check `[deployment] model_hosts`.") from error
    return {"hosts": hosts, "authority": authority.cert_pem.bytes().decode(), "chain": chain.bytes().decode()}
