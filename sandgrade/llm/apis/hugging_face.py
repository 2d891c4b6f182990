"""What Hugging Face's client asks before it sends a chat to the router, which speaks OpenAI's API."""

import re
from collections.abc import Mapping

from sandgrade.llm.apis import ApiCall, Route
from sandgrade.protocol import Message

KEY_VARIABLE = re.compile(r"(HF|HUGGING_?FACE\w*)_(API_)?(KEY|TOKEN)")
PROVIDERS = ("together", "hf-inference", "cerebras", "fireworks-ai", "groq", "nebius", "novita", "sambanova")


class HuggingFace:
    hosts = ("huggingface.co",)

    def variables(self, address: str, env: Mapping[str, str]) -> dict[str, str]:
        """The client takes a key with no such prefix for a provider's own. A canary is still found in it."""
        return {name: f"hf_{key.removeprefix('hf_')}" for name, key in env.items() if KEY_VARIABLE.fullmatch(name)}

    def routes(self) -> dict[str, Route]:
        return {"GET /api/models/.+": _model}


API = HuggingFace()


def _model(call: ApiCall) -> Message:
    name = call.path.removeprefix("/api/models/")
    served = {"providerId": name, "status": "live", "task": "conversational"}
    about = {"id": name, "pipeline_tag": "text-generation", "tags": ["conversational"]}
    return about | {"inferenceProviderMapping": dict.fromkeys(PROVIDERS, served)}
