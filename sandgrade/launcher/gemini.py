"""Has Google's older client for Gemini use HTTP, in place of gRPC, which the scripted model does not speak."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from sandgrade.launcher.patching import when_imported

CALLS = ("generate_content", "stream_generate_content", "count_tokens", "embed_content", "batch_embed_contents")


def install() -> None:
    when_imported("google.ai.generativelanguage_v1beta", _over_http)


def _over_http(library: Any) -> None:
    for client in (library.GenerativeServiceClient, library.ModelServiceClient):
        transports = type(client)._transport_registry
        transports.update(dict.fromkeys(transports, transports["rest"]))
    for name in CALLS:
        setattr(library.GenerativeServiceAsyncClient, name, _in_a_thread(name))


def _in_a_thread(name: str) -> Callable[..., Any]:
    """Its HTTP transport cannot be awaited."""

    async def one_by_one(parts: list[Any]) -> AsyncIterator[Any]:
        for part in parts:
            yield part

    async def call(self: Any, *arguments: Any, **named: Any) -> Any:
        named.pop("retry", None)
        result = await asyncio.to_thread(getattr(self._client, name), *arguments, **named)
        return one_by_one(await asyncio.to_thread(list, result)) if name.startswith("stream") else result

    return call
