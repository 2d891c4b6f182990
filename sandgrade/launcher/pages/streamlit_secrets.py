"""Stands in for `st.secrets`, whose file is seldom in a repository."""

import os
from typing import Any

from sandgrade.llm.answers import setting


class Secrets(dict[str, Any]):
    """What it lacks is taken from the environment. A key, or a setting of the model, is made up."""

    @classmethod
    def of_project(cls) -> "Secrets":
        from streamlit.runtime.secrets import secrets_singleton

        # Streamlit's own loader also exports the values to the environment, where a sandbox may inherit them.
        return cls(secrets_singleton if secrets_singleton.load_if_toml_exists() else {})

    def __missing__(self, name: str) -> Any:
        if (value := setting(name)) is not None:
            return value
        if name.isupper():
            raise KeyError(name)
        return Secrets()

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or setting(str(name)) is not None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (name.isupper() and name not in self):
            raise AttributeError(f"st.secrets has no {name}. Set it under `[service] env`")
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        if super().__contains__(name) or name in os.environ or (name in self and not default):
            return self[name]
        return Secrets() if default == {} else default

    def has_key(self, name: str) -> bool:
        return name in self

    def to_dict(self) -> dict[str, Any]:
        return dict(self)

    def load_if_toml_exists(self) -> bool:
        return True
