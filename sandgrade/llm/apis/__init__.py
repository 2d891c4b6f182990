"""The HTTP APIs that the scripted model speaks. Each module here has an `API`, and is found by being here."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol

from sandgrade.llm.requests import Reply, Request
from sandgrade.protocol import Message


class HttpReply(NamedTuple):
    text: str
    content_type: str = "application/json"


class ModelApi(Protocol):
    path: str
    """How the path of its POST requests ends."""

    def variables(self, address: str) -> dict[str, str]:
        """The environment that leads its clients to a server at `address`, such as http://127.0.0.1:8000."""

    def parse(self, body: Message) -> Request: ...

    def render(self, body: Message, reply: Reply) -> HttpReply: ...


@cache
def apis() -> list[ModelApi]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return [import_module(f"{__name__}.{name}").API for name in names]
