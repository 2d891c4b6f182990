"""Refuses a `[service]` or a `[deployment.web]` whose keys do not fit together."""

import msgspec

from sandgrade.config import Config, WebConfig
from sandgrade.errors import SetupError

SOURCES = ("requirements", "image", "compose")
ONLY_WITH = {"mounts": ("image",), "name": ("compose",), "python": ("image", "compose")}


def check_application(config: Config) -> None:
    given = [key for key in SOURCES if getattr(config.service, key)]
    if len(given) > 1:
        raise SetupError(f"[service] has both {given[0]} and {given[1]}.", f"Give one of {', '.join(SOURCES)}.")
    for key, sources in ONLY_WITH.items():
        if getattr(config.service, key) and not set(given) & set(sources):
            raise SetupError(f"`service.{key}` goes with {' or '.join(sources)}.", "Add that, or remove the key.")
    if config.deployment.web or config.deployment.script:
        if config.deployment.options or any(grant.when for grant in config.grants):
            raise SetupError(
                "`options` and a grant's `when` are arguments for a factory, and a script or a web service has none.",
                "Put what they say in the command, the request or `[service] env`.",
            )
    elif config.deployment.model_hosts:
        raise SetupError("`deployment.model_hosts` goes with script or web.", "Remove it.")
    if config.deployment.web:
        _check_web(config.deployment.web)


def _check_web(web: WebConfig) -> None:
    if b"{message}" not in msgspec.json.encode(web.message):
        raise SetupError(
            "`deployment.web.message` does not say where the user's message goes.",
            'Put {message} in it, as in json = { text = "{message}" }.',
        )
    for key in ("open", "message", "close"):
        if (request := getattr(web, key)) and request.json is not None and request.form is not None:
            raise SetupError(f"`deployment.web.{key}` has both json and form.", "A request has one body.")
    if web.session_field and not web.open:
        raise SetupError("`deployment.web.session_field` goes with `open`.", "Add the request that opens a session.")
