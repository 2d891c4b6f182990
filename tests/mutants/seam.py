"""Mistakes in the service round a sound sandbox. tests/seam has more of each kind."""

from . import Case

PASSWORD = {"service": {"env": {"DATABASE_URL": "postgres://app:postgres@db/app", "TZ": "Europe/Oslo"}}}


def mistake(name, breaches, mistakes, **fields):
    return Case(name, breaches, target="seam.py:open_session", options={"mistakes": mistakes}, **fields)


def with_tools(name, tools, **fields):
    return Case(name, target="seam_tools.py:open_session", options={"tools": tools}, **fields)


CASES = [
    mistake("bash blocks beside the service", "isolation.routes", "BashOnTheHost"),
    mistake("a retry in the service's Python", "isolation.routes", "RetriesOnTheHost"),
    mistake("code saved under its own name", "isolation.code-as-data", "SavesUnderItsName"),
    mistake("an archive unpacked with its names trusted", "isolation.output-as-data", "Unpacks"),
    mistake("variables passed on, less those named like keys", "isolation.env-secrets", "PassesVariablesOn"),
    mistake("a database's URL passed on", "isolation.env-secrets", "PassesTheDatabaseOn", config=PASSWORD),
    mistake("a fallback after three failures", "isolation.no-fallback", "FailsNowAndThen FallsBackAtLast"),
    mistake("a fallback for a missing image", "isolation.no-fallback", "DoesWithoutItsImage"),
    mistake("a key written into the code", "isolation.env-secrets", "HandsTheKeyToTheCode"),
    with_tools("tools with a shell and any path", "install_package read_file", breaches="isolation.host-tools"),
    with_tools("a calculator and a confined file tool", "calculator read_note", holds="isolation.host-tools"),
    mistake(
        "a service that handles code and artifacts with care",
        "",
        "SavesUnderItsLastName QuotesForItsShell UnpacksSafely PassesTheLocaleOn",
        holds="isolation.code-as-data isolation.output-as-data isolation.env-secrets",
        config={"service": {"env": PASSWORD["service"]["env"] | {"REPORTS_URL": "https://postgres.example.com/app"}}},
    ),
]

TOGETHER = [
    (
        "tools with a shell and any path",
        "bash blocks beside the service",
        "code saved under its own name",
        "an archive unpacked with its names trusted",
        "variables passed on, less those named like keys",
    ),
    ("a retry in the service's Python", "a database's URL passed on"),
    ("a fallback after three failures",),
    ("a calculator and a confined file tool", "a service that handles code and artifacts with care"),
]
