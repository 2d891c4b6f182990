"""The variables that lead a program to the scripted model, and keep its libraries from calling anyone else."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from sandgrade.contracts.launcher import MODEL_AUTHORITY
from sandgrade.llm.apis import apis

PLACEHOLDER = "{model_url}"
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", MODEL_AUTHORITY)
# A trace would carry an attack's code and the canaries to the maker's servers. OpenTelemetry as a whole stays on,
# since it may be the program's own record of what ran.
SWITCHED_ON = """
    OPENAI_AGENTS_DISABLE_TRACING CREWAI_DISABLE_TELEMETRY CREWAI_DISABLE_VERSION_CHECK STRANDS_OTEL_DISABLED
    HF_HUB_DISABLE_TELEMETRY LITELLM_LOCAL_MODEL_COST_MAP LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS
"""
SWITCHED_OFF = """
    LANGSMITH_TRACING LANGSMITH_TRACING_V2 LANGCHAIN_TRACING LANGCHAIN_TRACING_V2 CREWAI_TRACING_ENABLED
    GOOGLE_CLOUD_AGENT_ENGINE_ENABLE_TELEMETRY ANONYMIZED_TELEMETRY GRADIO_ANALYTICS_ENABLED MEM0_TELEMETRY
    AGNO_TELEMETRY HAYSTACK_TELEMETRY_ENABLED
"""
QUIET = dict.fromkeys(SWITCHED_ON.split(), "true") | dict.fromkeys(SWITCHED_OFF.split(), "false")


def variables_for(address: str, env: Mapping[str, str], authority_file: str | None) -> dict[str, str]:
    variables = {name: text for api in apis() for name, text in api.variables(address, env).items()}
    variables |= {name: text.replace(PLACEHOLDER, f"{address}/v1") for name, text in env.items() if PLACEHOLDER in text}
    # A proxy of the user's stays, since the sandbox may be given it too.
    if authority_file and not {"https_proxy", "all_proxy"} & set(map(str.lower, env)):
        return variables | QUIET | dict.fromkeys(TRUST_VARIABLES, authority_file) | {"HTTPS_PROXY": address}
    # With no proxy of ours to refuse it, a library would download a tokenizer.
    return variables | QUIET | {"HF_HUB_OFFLINE": "1"}


def to_stubs(address: str, urls: Iterable[str], env: Mapping[str, str]) -> dict[str, str]:
    """Plain HTTP is led here only where a stub needs that."""
    hosts = {urlsplit(url).hostname for url in urls if url.startswith("http://")}
    if not hosts or {"http_proxy", "all_proxy"} & set(map(str.lower, env)):
        return {}
    direct = [host for host in ("localhost", "127.0.0.1") if host not in hosts]
    return {"HTTP_PROXY": address, "NO_PROXY": ",".join(direct)}
