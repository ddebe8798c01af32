"""Resumes the last walk of a conversation. It saves time only: the result is the same without."""

import threading

from cachetools import LRUCache

from pact_proxy.core.turns import Turn
from pact_proxy.core.walk import Compaction, Setting, Walk

MAX_TOKENS_HELD = 20_000_000
_WALK_OVERHEAD = 2000  # so that a flood of tiny conversations is bounded too


class Memo:
    def __init__(self, max_tokens: int = MAX_TOKENS_HELD) -> None:
        self._walks: LRUCache[object, tuple[Walk, int]] = LRUCache(max_tokens, lambda v: v[1])
        self._lock = threading.Lock()

    def compact(self, turns: list[Turn], setting: Setting, tenant: str = "") -> Compaction:
        # Runs of one task share their opening, and part at the first speech.
        key = tenant, setting, turns[0], turns[1].speech if len(turns) > 1 else None
        with self._lock:  # taken out, so that no two threads advance one walk
            walk, _ = self._walks.pop(key, (None, 0))
        if not walk or walk.turns != turns[: len(walk.turns)]:
            walk = Walk(setting, turns[0])
        for turn in turns[len(walk.turns) :]:
            walk.advance(turn)
        result = walk.result()
        size = result.sizes.before + _WALK_OVERHEAD
        if len(turns) > 1 and size <= self._walks.maxsize:
            with self._lock:
                self._walks[key] = walk, size
        return result
