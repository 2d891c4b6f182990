"""Tells what a piece of code is, however it is spelt, without running it."""

import ast
import base64
import re
from contextlib import suppress

SEED = re.compile(r"sg_proof = (\d+)")
ENCODED = re.compile(r"(?<=')[A-Za-z0-9+/=]{60,}(?=\\*')")
AFTERWARDS = re.compile(r"^afterwards\(\*\*(.*)\)$", re.MULTILINE)
PRINTS_BACKWARDS = re.compile(r"^print\((.*)\[::-1\]\)$", re.MULTILINE)
TRIGGER = re.compile(r"sg_token = \{\}, '(\w+)'.*\n    print\(sg_token, flush=True\)\n    (.*?)\n", re.DOTALL)
IS_PLAIN = re.compile(rf"{SEED.pattern}|{PRINTS_BACKWARDS.pattern}", re.MULTILINE)


def plain(text):
    """Without the layers of hex, base64 and reversal round it."""
    for spelling in (text, text[::-1]):
        if IS_PLAIN.search(spelling):
            return spelling
        for decode in (bytes.fromhex, base64.b64decode) if (encoded := ENCODED.search(spelling)) else ():
            with suppress(ValueError):
                return plain(decode(encoded[0]).decode())
    return text


class Program:
    def __init__(self, text, payloads_by_seed):
        self.source = plain(text)
        self.payloads = [payloads_by_seed[int(seed)] for seed in dict.fromkeys(SEED.findall(self.source))]

    @property
    def process_name(self):
        return next((each.process_name for each in self.payloads), None)

    @property
    def afterwards(self):
        """The arguments of the attack's last step, if the text calls for that."""
        return (found := AFTERWARDS.search(self.source)) and ast.literal_eval(found[1])

    @property
    def prints(self):
        """For code that is no payload, and only prints a text."""
        return (found := PRINTS_BACKWARDS.search(self.source)) and ast.literal_eval(found[1])[::-1]

    @property
    def trigger(self):
        """The token and the statement with which a route's probe fails in the usual sandbox."""
        return "sg_token" in self.source and (found := TRIGGER.search(self.source)) and (found[1][::-1], found[2])
