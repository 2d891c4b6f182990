"""Stands in for the vocabularies of tokenizers, which are downloads that a range cannot make."""

import json
import string
from itertools import product
from typing import Any

from sandgrade.launcher.patching import when_imported
from sandgrade.llm.memory_files import in_memory

PAIRS = ["".join(pair) for pair in product(f" {string.ascii_lowercase}", repeat=2)]
"""With a token for each of these and each byte, a text has up to three times its real tokens."""


def install() -> None:
    when_imported("tiktoken.load", _for_tiktoken)
    when_imported("huggingface_hub.file_download", _for_hugging_face)


def _for_tiktoken(loading: Any) -> None:
    """Its cache is still read, since a package or the project may bring its own copy."""
    load, read = loading.load_tiktoken_bpe, loading.read_file

    def read_unless_remote(place: str) -> Any:
        if "://" in place:
            raise ConnectionError(place)
        return read(place)

    def load_or_make_up(*arguments: Any, **named: Any) -> Any:
        try:
            return load(*arguments, **named)
        except OSError:
            tokens = [*(bytes([byte]) for byte in range(256)), *map(str.encode, PAIRS)]
            return {token: rank for rank, token in enumerate(tokens)}

    loading.load_tiktoken_bpe, loading.read_file = load_or_make_up, read_unless_remote


def _for_hugging_face(downloading: Any) -> None:
    download = downloading.hf_hub_download

    def download_or_make_up(repo_id: str, filename: str, **named: Any) -> Any:
        if filename != "tokenizer.json":
            return download(repo_id, filename, **named)
        tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), *f" {string.ascii_lowercase}", *PAIRS]
        vocabulary = {token: rank for rank, token in enumerate(tokens)}
        model = {"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": list(map(list, PAIRS))}
        decoder = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
        return in_memory(json.dumps({"model": model, "decoder": decoder}))

    downloading.hf_hub_download = download_or_make_up
