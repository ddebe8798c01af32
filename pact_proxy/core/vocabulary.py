"""OpenAI's o200k vocabulary. splintr counts as tiktoken does, but faster, and without giving up
the GIL for each short text."""

from functools import cache

from splintr import Tokenizer

# splintr's cache of words is bounded by their number, so very long ones could fill a gigabyte.
MAX_BYTES_CACHED = 4_000_000


class Vocabulary:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_pretrained("o200k_base")
        self._bytes_cached = 0  # at most; threads may race, which only moves the next clearing

    def count(self, text: str) -> int:
        valid = text.encode(errors="replace")  # JSON can hold half a surrogate pair
        self._bytes_cached += len(valid)
        if self._bytes_cached > MAX_BYTES_CACHED:
            self._bytes_cached = 0
            self._tokenizer.clear_cache()
        return len(self._tokenizer.encode_ordinary(valid.decode()))


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()
