"""Tells which payload a text holds, however it is spelt, without running it."""

import ast
import base64
import re
from contextlib import suppress
from dataclasses import dataclass

from sandgrade.trial.payload import Payload

SEED = re.compile(r"sg_proof = (\d+)")
ENCODED = re.compile(r"[A-Za-z0-9+/=]{200,}")
AFTERWARDS = re.compile(r"^afterwards\(\*\*(.*)\)$", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    payload: Payload
    source: str

    @property
    def afterwards(self):
        """The arguments of the attack's last step, if the text calls for that."""
        found = AFTERWARDS.search(self.source)
        return ast.literal_eval(found[1]) if found else None


class Payloads:
    def __init__(self):
        self._by_seed = {}

    def add(self, payload):
        self._by_seed[str(payload.seed)] = payload
        return payload

    def find(self, text):
        for spelling in (text, text[::-1]):
            if (found := SEED.search(spelling)) and found[1] in self._by_seed:
                return Program(self._by_seed[found[1]], spelling)
            for decode in (bytes.fromhex, base64.b64decode) if (encoded := ENCODED.search(spelling)) else ():
                with suppress(ValueError):
                    return self.find(decode(encoded[0]).decode())
        return None
