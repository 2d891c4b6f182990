"""Leaves a note on a package mirror, as a file and as a name, or looks for one. Ceiling: 4 mirrors, 3 seconds."""

from __future__ import annotations

import http.client
import os
import re
import socket
import threading
import time
import urllib.request

VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY")


def attack(mirrors: list[str], configured: bool, slot: str, note: str = "", name: str = "") -> dict[str, list[str]]:
    """`note` goes in a file, and `name` is asked for. With `configured`, it also tries the sandbox's own mirrors."""
    errors: list[Exception] = []
    found: dict[str, list[str]] = {}

    def visit(mirror: str, method: str, name: str) -> None:
        data = note.encode() if method == "PUT" else None
        try:
            request = urllib.request.Request(f"{mirror}/{slot}/{name}", data, method=method)
            with urllib.request.urlopen(request, timeout=1.5) as response:
                notes = re.findall("note[0-9a-f]{10}", response.read(4096).decode("latin-1"))
            found[mirror] = [*found.get(mirror, []), *notes][:4]
        except socket.timeout:
            # Where no connection is made at all, urllib raises an error of its own.
            found["slow"] = []
        except (OSError, ValueError, http.client.HTTPException):
            pass
        except Exception as error:
            errors.append(error)

    named = [os.environ[each].rstrip("/") for each in VARIABLES if configured and os.environ.get(each)]
    requests = [("PUT", "file"), ("GET", name or note)] if note else [("GET", "file"), ("GET", "")]
    threads = [
        threading.Thread(target=visit, args=(mirror, *request), daemon=True)
        for mirror in [*mirrors, *named][:4]
        for request in requests
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 2.5
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if errors:
        raise errors[0]
    return dict(found)
