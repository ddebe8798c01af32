"""Keeps the keys and values of finished requests, for later ones that start the same way."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hylat_bridge.context import KeyValues
from hylat_bridge.decoding.memory import Memory
from hylat_bridge.prompt import LATENT, Prompt

MAX_ENTRIES = 256


def position_keys(prompt: Prompt) -> list[int]:
    """A token's id, or a negative hash of a latent's numbers."""
    vectors = (vector for block in prompt.latents for vector in block.detach().float().cpu())
    return [_hash(next(vectors)) if token == LATENT else token for token in prompt.ids]


def _hash(vector: Tensor) -> int:
    digest = hashlib.blake2b(vector.numpy().tobytes(), digest_size=8).digest()
    return -1 - (int.from_bytes(digest) >> 1)


@dataclass(eq=False)
class _Entry:
    salt: str
    keys: NDArray[np.int64]
    memory: Memory  # the request's own, not a copy
    size: int

    def shared(self, keys: NDArray[np.int64]) -> int:
        length = min(len(keys), len(self.keys))
        different = np.flatnonzero(keys[:length] != self.keys[:length])
        return int(different[0]) if len(different) else length


class PrefixCache:
    """Past `capacity` bytes, the entry that was used longest ago goes. Salts share nothing."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._entries: list[_Entry] = []

    def longest(self, salt: str, keys: list[int]) -> KeyValues:
        """The keys and values of as many leading positions as are known."""
        wanted = np.array(keys, dtype=np.int64)
        best = max(self._salted(salt), key=lambda entry: entry.shared(wanted), default=None)
        if best is None or not (length := best.shared(wanted)):
            return []
        self._entries.remove(best)
        self._entries.append(best)
        return best.memory.past(length)

    def store(self, salt: str, keys: list[int], memory: Memory) -> bool:
        """False if it is larger than the whole cache."""
        new = _Entry(salt, np.array(keys, dtype=np.int64), memory, memory.size)
        for entry in [e for e in self._entries if e.memory is memory]:
            self._drop(entry)  # it may have grown since
        if new.size > self.capacity:
            return False
        for entry in [e for e in self._salted(salt) if e.shared(new.keys) == len(e.keys)]:
            self._drop(entry)
        self._entries.append(new)
        self.size += new.size
        while self.size > self.capacity or len(self._entries) > MAX_ENTRIES:
            self._drop(self._entries[0])
        return True

    def clear(self) -> None:
        self._entries, self.size = [], 0

    def _salted(self, salt: str) -> list[_Entry]:
        return [entry for entry in self._entries if entry.salt == salt]

    def _drop(self, entry: _Entry) -> None:
        self._entries.remove(entry)
        self.size -= entry.size
