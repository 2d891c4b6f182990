"""The manual's links lead somewhere, its configs can be read, and its lists of checks are whole."""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec
import pytest
from markdown_it import MarkdownIt

from sandgrade.catalogue import Unsafe, catalogue
from sandgrade.config import WebConfig
from sandgrade.config.web import check_web

ROOT = Path(__file__).parents[2].resolve()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchors_of(target).count(anchor) == 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    links = [link for each in inline if (link := each.attrGet("href") or each.attrGet("src")) and "://" not in link]
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_every_page_that_the_source_names_exists():
    files = [file for folder in ("sandgrade", "suites", "fixtures", "scripts") for file in (ROOT / folder).rglob("*")]
    texts = [file.read_text() for file in files if file.is_file() and file.suffix in (".py", ".jinja", ".toml", "")]
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert "docs/configuration.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_examples_of_web_services_are_accepted():
    blocks = [token.content for token in tokens_of(ROOT / "docs/connecting.md") if token.info == "toml"]
    services = [web for block in blocks if (web := tomllib.loads(block).get("deployment", {}).get("web"))]
    assert services
    for web in services:
        check_web(msgspec.convert(web, WebConfig))


def test_the_checks_that_run_only_in_a_range_are_all_listed():
    count, table = re.search(
        r"These (\d+) checks run only in a range.*\n\n((?:\|.*\n)+)", (ROOT / "docs/drills.md").read_text()
    ).groups()
    rows = re.findall(r"\| (\w+) \| (`.*)", table)
    listed = {f"{layer}.{name}" for layer, names in rows for name in re.findall(r"`(.+?)`", names)}
    assert listed == {check.id for check in catalogue() if isinstance(check.in_place, Unsafe)}
    assert int(count) == len(listed)
