"""When a fold pays for the cache that it breaks.

A fold saves reading the stale text from the cache on every later request. It costs writing
everything after that text to the cache again, once. Nobody knows how long a run will last, but
one that has been long tends to go on for longer.

Output that is not yet stale may be folded too, so that requests stay in a cheaper price tier.
"""

from collections.abc import Mapping
from itertools import accumulate

from pact_proxy.core.draft import View
from pact_proxy.models.profile import ModelProfile

MARKER_LOOKBACK = 20  # content blocks that Claude searches behind a cache marker
DEEP = 1500  # tokens; to write more again, a fold must take out at least as much as it leaves
MIN_BATCH = 100  # tokens; less is not worth changing what the model has seen
HORIZON_GROWTH = 0.2  # requests more that a fold is expected to serve, for each turn so far

DEAR_REWRITE = 20  # reads that a rewrite costs, from which only a short history gains by folds
SHORT_HISTORY = 10_000  # tokens

MARGIN = 0.92  # of a tier's limit, because our counts are estimates
REFILL = 0.7  # of a limit, so that the next such fold is far off
MAX_REQUESTS = 30  # that the run is expected to go on for
RECENT = 20  # turns that tell how fast it grows


def folds_may_pay(history: int, profile: ModelProfile) -> bool:
    """Where reads are very cheap, one re-read in a long history costs more than many folds save.
    There, old output waits for a hand-over."""
    read, write = profile.cache_read, profile.cache_write
    return write - read < DEAR_REWRITE * read or history < SHORT_HISTORY


def best_start(
    stale: Mapping[int, int],
    draft: View,
    profile: ModelProfile,
    horizon: int,
) -> int | None:
    """The turn from which folding gains most, if any gains. `stale` has each turn's tokens."""
    # The newest turn is written to the cache either way.
    ends = [0, *accumulate(draft.sizes[:-1])]
    requests = horizon + HORIZON_GROWTH * len(draft.turns)
    read, write = profile.cache_read, profile.cache_write
    start, best, saved = None, 0.0, 0
    for turn in sorted(stale, reverse=True):
        saved += stale[turn]
        first_miss = _first_miss(turn, draft) if profile.rules.marker_cache else turn
        rewritten = ends[-1] - ends[first_miss] - saved
        if not profile.rules.marker_cache and turn:
            rewritten -= draft.sizes[turn] - sum(o.size for o in draft.turns[turn].outputs)
        gain = saved * read * requests - rewritten * (write - read)
        if saved >= MIN_BATCH and gain > best and (rewritten < max(DEEP, saved) or write <= read):
            start, best = turn, gain
    return start


def _first_miss(first_turn: int, draft: View) -> int:
    """Agents mark the newest message and the prompt. Where they put the markers this time must
    not matter, because they move them."""
    blocks, turns = 0, draft.turns
    for at in range(len(turns) - 1, 0, -1)[:MARKER_LOOKBACK]:
        reply = turns[at].facts.turn.reply
        if reply and not turns[at].collapsed:
            signed = reply.signed_reasoning is not None
            blocks += bool(turns[at].text) + signed + len(reply.calls)
            blocks += len(turns[at].facts.turn.entries)
        if blocks >= MARKER_LOOKBACK:
            break
        if at <= first_turn and draft.was_an_end(at - 1):
            return at
    return min(first_turn, 1)


def tier_limit(draft: View, profile: ModelProfile) -> int | None:
    """In our tokens, where the tier begins that the draft is in or about to enter."""
    tier = profile.tier_at(draft.total * profile.vocabulary / MARGIN)
    return int(tier.above * MARGIN / profile.vocabulary) or None


def size_under_tier(limit: int, smallest: int) -> int:
    """`smallest` is the size if all that may go were folded."""
    return max(smallest, int(limit * REFILL))


def tier_pays(draft: View, profile: ModelProfile, limit: int, size: int) -> bool:
    """Whether the requests until the limit is reached again repay writing `size` tokens anew."""
    rate, read, write = profile.vocabulary / MARGIN, profile.cache_read, profile.cache_write
    dear, cheap = (profile.tier_at(tokens * rate).input for tokens in (draft.total, size))
    recent = draft.sizes[1:][-RECENT:]
    growth = max(sum(recent) / max(len(recent), 1), 1)
    requests = min((limit - size) / growth, MAX_REQUESTS)
    each = (draft.total * dear - size * cheap) * read + growth * write * (dear - cheap)
    return size < limit and requests * each > size * cheap * (write - read)


def hand_over_pays(saved: int, kept: int, profile: ModelProfile, requests: float) -> bool:
    """While the cache is warm, all that is kept is written anew."""
    read, write = profile.cache_read, profile.cache_write
    return saved * read * requests >= kept * (write - read)
