"""When a fold pays for the cache that it breaks.

Stale text costs rent: the price of reading it from the cache on every request. A fold costs the
price of writing everything after it to the cache again. Nobody knows how long a run will last,
so, as when renting skis, we pay rent until it has come to a good part of the price, then buy.
"""

from pact_proxy.core.history import History
from pact_proxy.core.profile import Profile

MARKER_LOOKBACK = 20  # content blocks that Claude searches behind a cache marker
RENT_SHARE = {"when-it-pays": 0.6, "early": 0.4}
MIN_BATCH = 1000  # tokens; less is not worth changing what the model has seen


class Rent:
    def __init__(self, history: History, profile: Profile, share: float) -> None:
        self._history, self._profile, self._share = history, profile, share
        self._paid = 0.0

    def pays_to_drop(self, stale_tokens: int, first_turn: int) -> bool:
        """Charge one request's rent, and say whether to change the request from `first_turn` on."""
        self._paid += stale_tokens * self._profile.cache_read
        if stale_tokens < MIN_BATCH:
            return False
        # The newest turn is written to the cache either way.
        rewritten = sum(self._history.sizes[self._first_miss(first_turn) : -1]) - stale_tokens
        price = rewritten * (self._profile.cache_write - self._profile.cache_read)
        return self._paid >= self._share * price

    def reset(self) -> None:
        self._paid = 0.0

    def _first_miss(self, first_turn: int) -> int:
        """Agents mark the newest message and the prompt. Where they put the markers this time
        must not matter, because they move them."""
        if not self._profile.rules.marker_cache:
            return first_turn
        blocks = 0
        for slot in self._history.slots[: max(first_turn - 1, 0) : -1][:MARKER_LOOKBACK]:
            speech = slot.turn.speech
            if speech and not slot.collapsed:
                signed = speech.signed_reasoning is not None
                blocks += bool(slot.speech.text) + signed + len(speech.calls)
                blocks += len(slot.turn.entries)
        return first_turn if blocks < MARKER_LOOKBACK else min(first_turn, 1)
