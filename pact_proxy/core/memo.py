"""Resumes the last walk of a conversation. It saves time only: the result is the same without."""

import threading
import time

from cachetools import TTLCache

from pact_proxy.core.turns import Turn
from pact_proxy.core.walk import Compaction, Setting, Walk

MAX_TOKENS_HELD = 20_000_000
# Or finished conversations would fill the memo. A new walk takes a small part of this time.
IDLE_SECONDS = 120
_WALK_OVERHEAD = 2000  # so that a flood of tiny conversations is bounded too
MAX_NEW_IN_A_HURRY = 40_000  # characters; some tens of milliseconds
_PIECE_OVERHEAD = 200


class TooMuchNew(Exception):
    """The caller is in a hurry, and the walk would take long. Nothing has changed."""


class Memo:
    def __init__(self) -> None:
        self._walks: TTLCache[object, tuple[Walk, int]] = TTLCache(
            MAX_TOKENS_HELD, IDLE_SECONDS, time.monotonic, getsizeof=lambda held: held[1]
        )
        self._lock = threading.Lock()

    def compact(
        self, turns: list[Turn], setting: Setting, tenant: str = "", hurried: bool = False
    ) -> Compaction:
        # Runs of one task share their opening, and part at the first speech.
        key = tenant, setting, turns[0], turns[1].speech if len(turns) > 1 else None
        with self._lock:  # taken out, so that no two threads advance one walk
            walk, held = self._walks.pop(key, (None, 0))
        if walk and walk.turns != turns[: len(walk.turns)]:
            walk = None
        new, tools = (turns[len(walk.turns) :], "") if walk else (turns, setting.tools)
        if hurried and len(tools) + sum(map(_length, new)) > MAX_NEW_IN_A_HURRY:
            if walk:
                self._keep(key, walk, held)
            raise TooMuchNew
        walk = walk or Walk(setting, turns[0])
        for turn in new:
            walk.advance(turn)
        result = walk.result()
        size = result.sizes.before + _WALK_OVERHEAD
        if len(turns) > 1 and size <= self._walks.maxsize:
            self._keep(key, walk, size)
        return result

    def _keep(self, key: object, walk: Walk, size: int) -> None:
        with self._lock:
            self._walks[key] = walk, size


def _length(turn: Turn) -> int:
    texts = [entry.text for entry in turn.entries]
    if speech := turn.speech:
        texts += speech.text, speech.reasoning, speech.signed_reasoning or ""
        texts += (call.arguments for call in speech.calls)
    return sum(len(text) + _PIECE_OVERHEAD for text in texts)
