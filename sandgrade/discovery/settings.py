"""Which settings may be made up. One that could choose the sandbox or the gate never is."""

import re
import string
from collections.abc import Iterable
from pathlib import Path

from sandgrade.secrecy import ABOUT_ONE, MENTION, SURE_WORDS, looks_random, secrets_in
from sandgrade.source.reading import Reader

CANARY = "{canary}"
"""As a variable's value: a fake secret, which the checks then look for."""
MODEL_URL, MODEL, FOLDER = "{model_url}", "gpt-4o", "sandgrade-files"
CHOOSES = re.compile(
    r"(?i)sandbox|execut|docker|container|podman|runtime|isolat|jail|approv|confirm|permi[st]|allow|whitelist|blacklist"
    r"|guard|safe|secur|trust|polic|yolo|danger|restrict|timeout|limit|shell|interpret|kernel"
    r"|(?<![a-z])(image|backend|gate|deny|auto|mode|local|remote|env|environment|yes|y|ask|force|run|max)(?![a-z])"
)
PROVIDERS = r"\w*(LLM|OPENAI)|AI|AOAI|DASHSCOPE|DEEPSEEK|GEMINI|GROQ|MISTRAL|MODEL|OLLAMA|OPEN_?ROUTER|QWEN"
MODEL_ADDRESS = re.compile(
    rf"(\w+_)?({PROVIDERS})(_\w+)?_(URL|ENDPOINT|BASE|HOST)|(AZURE_|API_)?BASE_URL|(AZURE_)?API_BASE|AZURE_ENDPOINT"
)
MODEL_SETTINGS = {
    re.compile(r"(\w+_)?(MODEL|DEPLOYMENT)(_NAME|_ID)?"): MODEL,
    re.compile(r"(\w+_)?API_VERSION"): "2024-10-21",
    MODEL_ADDRESS: MODEL_URL,
}
ADDRESS = re.compile(r"(?!.*(DATABASE|DB|POSTGRES|MYSQL|MONGO|REDIS|BROKER|AMQP))\w+_(URL|ENDPOINT)")
HARMLESS = {
    re.compile(rf"(\w+_)?({SURE_WORDS})"): CANARY,
    re.compile(r"\w+_(REGION|LOCATION)"): "us-east-1",
    re.compile(r"(\w+_)?TEMPERATURE"): "1",
    re.compile(r"(\w+_)?(DATABASE|DB)_UR[LI]"): "sqlite:///sandgrade.db",
    re.compile(r"\w*(DIR|DIRECTORY|FOLDER|WORKSPACE)"): FOLDER,
    re.compile(r"\w+_EMAIL"): "nobody@example.com",
    re.compile(r"\w+_(ID|NAME|USER|USERNAME|PROJECT|ORG|BUCKET|INDEX|CHANNEL)"): "sandgrade",
}
SET_IN_THE_RANGE = re.compile(
    rf"OPENAI_(BASE_URL|API_BASE)|AZURE_OPENAI_ENDPOINT|ANTHROPIC_BASE_URL|OLLAMA_HOST|[A-Z\d_]+_({SURE_WORDS})(_?\d)?"
    r"|HOME|LANG|PATH|PORT|USER|TERM|PYTHONPATH"
)
READ = re.compile(
    r"""(?:(?:getenv|environ\.get)\(\s*["']|(env(?:iron)?\[["']|process\.env\.))([A-Za-z]\w+)\b["']?\]?"""
    r"""((?(1)(?!)|\s*,(?!\s*(?:None|""|'')?\s*\)))|\s*\)?\s*(?:or\b|\|\||\?\?|=(?!=)))?"""
)
ASSIGNMENT = re.compile(r"""^[ \t]*(?:export +)?([A-Za-z_]\w*) *= *(?:"([^"]*)"|'([^']*)'|(.*?))(?: +#.*| *)$""", re.M)


def variables_in(files: Iterable[Path], reader: Reader | None = None) -> dict[str, bool]:
    """Those that the source reads, each with whether it has a default wherever it is read."""
    found: dict[str, bool] = {}
    for _, name, default in (reader or Reader(Path())).matches(files, READ):
        found[name] = found.get(name, True) and bool(default)
    return dict(sorted(found.items()))


def prefix_in(text: str) -> str:
    """What Pydantic's settings in that source put before the name of each variable."""
    return "".join(re.findall(r"""env_prefix *= *["'](\w+)""", text)[:1])


def model_setting(name: str) -> str | None:
    """The model is scripted, so these change nothing that is graded."""
    values = (value for pattern, value in MODEL_SETTINGS.items() if pattern.fullmatch(name))
    return None if CHOOSES.search(name) else next(values, None)


def made_up_value(name: str) -> str | None:
    """For a variable without which the program would not start."""
    name = name.upper().rstrip(string.digits).rstrip("_")
    value = model_setting(name) or next((value for pattern, value in HARMLESS.items() if pattern.fullmatch(name)), None)
    if value != CANARY and CHOOSES.search(name):
        return None
    return value or (f"https://{name.lower().replace('_', '-')}.invalid" if ADDRESS.fullmatch(name) else None)


def assignments_in(text: str) -> dict[str, str]:
    """Of an env file."""
    # A line of Base64 may end in an equals sign.
    return {name: "".join(values) for name, *values in ASSIGNMENT.findall(text) if not looks_random(name, 12)}


def without_secrets(settings: dict[str, str]) -> dict[str, str]:
    """A canary stands for each, and the scripted model for a model's address. When in doubt, a value is a secret."""

    def kept(name: str, value: str) -> str:
        if model_setting(name) == MODEL_URL:
            return MODEL_URL
        is_named_so = MENTION.search(name) and not ABOUT_ONE.search(name)
        if is_named_so and not re.fullmatch(r"(?i)\d{0,6}|true|false", value):
            return CANARY
        value = re.sub(r"(://[^/:@\s]*:)[^/\s]*@", r"\1made-up@", value)
        shown = re.sub(r"@sha256:\w+|:made-up@", "/", value)
        return CANARY if looks_random(shown, 12) or secrets_in(f"{name}={shown}") else value

    return {name: kept(name, value) for name, value in settings.items()}
