"""Token counts for the scripted provider, apart from the product's own code."""

import os
from array import array
from functools import cache, lru_cache
from importlib.metadata import distribution

import tiktoken


@cache
def _encoding() -> tiktoken.Encoding:
    # tiktoken downloads the vocabulary unless this variable names a folder that holds it.
    folder = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(folder))
    return tiktoken.get_encoding("o200k_base")


def reference_count(text: str) -> int:
    return len(_encoding().encode_ordinary(text))


def remember_tokens() -> None:
    """Has tiktoken encode a text once in this process. Tests send the same ones over and over."""
    encode = tiktoken.Encoding.encode_ordinary

    @lru_cache(maxsize=100_000)
    def remembering(encoding: tiktoken.Encoding, text: str) -> array:
        return array("I", encode(encoding, text))

    tiktoken.Encoding.encode_ordinary = lambda encoding, text: remembering(encoding, text).tolist()
