"""Renders one offline HTML page from a template that extends base.html.

Every value is made inert and then escaped. Behind that, the page's policy allows only its own style and script.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from sandgrade.text import count, inert

from . import digest

TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: str, *, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: object) -> str:
    """`styles` and `scripts` name files in templates/, which are inlined after base.css and base.js."""
    style, script = _joined("base.css", *styles), _joined("base.js", *scripts)
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template(template)
    return page.render(style=Markup(style), script=Markup(script), policy=policy, **context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else inert(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["digest"] = digest
    environment.filters.update(with_code=_with_code, evidence_link=_evidence_link, spell=digest.spell, counted=count)
    return environment


def _joined(*names: str) -> str:
    return "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _with_code(text: str) -> Markup:
    """Shows `this` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(inert(text)))))


def _evidence_link(file: str) -> str | None:
    """A stored report may name any address at all. Only its own evidence folder gets a link."""
    parts = PurePosixPath(file).parts
    return quote(file) if parts[:1] == ("evidence",) and ".." not in parts else None
