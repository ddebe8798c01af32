"""Applies a policy to a request. A memo resumes the loop where its conversation left it, which
saves time only: the result is the same."""

import threading
import time
from collections.abc import Callable

from cachetools import TTLCache

from pact_proxy.core.agents.profile import AgentProfile
from pact_proxy.core.draft import Setting
from pact_proxy.core.loop import Compaction, Loop, Sizes
from pact_proxy.core.policy import Policy
from pact_proxy.core.rereads import Rereads
from pact_proxy.core.turns import UNCHANGED, Request, Turn
from pact_proxy.models import tokens
from pact_proxy.models.profile import ModelProfile

MAX_TOKENS_HELD = 20_000_000
# Or finished conversations would fill the memo. To start anew takes a small part of this time.
IDLE_SECONDS = 120
_LOOP_OVERHEAD = 2000  # so that a flood of tiny conversations is bounded too


class Compactor:
    def __init__(self, agents: tuple[AgentProfile, ...] = (), held: int = MAX_TOKENS_HELD) -> None:
        self._agents = agents
        self._memo: TTLCache[object, tuple[Loop, int]] = TTLCache(
            held, IDLE_SECONDS, time.monotonic, getsizeof=lambda held: held[1]
        )
        self._lock = threading.Lock()

    def compact(
        self,
        request: Request,
        policy: Policy,
        profile: ModelProfile,
        tenant: str = "",
        in_channel: bool = False,
        between_turns: Callable[[], None] = lambda: None,
    ) -> Compaction:
        setting = Setting(
            policy, profile, request.tools, request.max_tokens, in_channel, self._agents
        )
        compaction = self._resumed(request.turns, setting, tenant, between_turns)
        if request.structured:
            compaction = _not_asking(compaction, profile)
        if policy.mode == "compact":
            # A cache write costs extra, and only an agent is sure to come back for it.
            is_agent = compaction.style.acts and not (request.structured and not request.turns[1:])
            return compaction._replace(may_mark=is_agent and policy.cache_markers)
        before, earlier = compaction.sizes.before, compaction.previous_sizes.before
        return compaction._replace(
            forms=[UNCHANGED] * len(request.turns),
            sizes=Sizes(before, before),
            previous_sizes=Sizes(earlier, earlier),
            folded_now=False,
            hand_overs=(),
            rereads=Rereads(),
            instruction="",
            tally=compaction.tally._replace(block_tokens=0),
            would_save=before - compaction.sizes.after if policy.mode == "observe" else 0,
        )

    def _resumed(
        self, turns: list[Turn], setting: Setting, tenant: str, between_turns: Callable[[], None]
    ) -> Compaction:
        # Runs of one task share their opening, and part at the first reply.
        key = tenant, setting, turns[0], turns[1].reply if len(turns) > 1 else None
        with self._lock:  # taken out, so that no two threads advance one loop
            loop, _ = self._memo.pop(key, (None, 0))
        if not loop or loop.turns != turns[: len(loop.turns)]:
            loop = Loop(setting, turns[0])
        for turn in turns[len(loop.turns) :]:
            between_turns()
            loop.advance(turn)
        result = loop.result()
        size = result.sizes.before + _LOOP_OVERHEAD
        if len(turns) > 1 and size <= self._memo.maxsize:
            with self._lock:
                self._memo[key] = loop, size
        return result


def _not_asking(compaction: Compaction, profile: ModelProfile) -> Compaction:
    """For a reply that has no room for a block. The history is as in any other request."""
    instruction, skipped = compaction.instruction, ("structured-output", *compaction.skipped)
    compaction = compaction._replace(instruction="", skipped=skipped)
    # Once the model has followed it, it is in the cache, and thinking may be bound to it.
    if not instruction or compaction.tally.block_tokens or profile.rules.binds_thinking:
        return compaction
    forms, note = list(compaction.forms), f"\n\n{instruction}"
    for at, (turn, form) in enumerate(zip(compaction.turns, compaction.forms, strict=True)):
        if any(note in text for _, text in form.entries):
            texts = ((place, "".join(text.rsplit(note, 1))) for place, text in form.entries)
            kept = tuple(pair for pair in texts if pair[1] != turn.entries[pair[0]].text)
            forms[at] = form._replace(entries=kept)
            size = tokens.count(instruction) + 1
            now, earlier = compaction.sizes, compaction.previous_sizes
            now = now._replace(after=now.after - size)
            if at < len(forms) - 1:
                earlier = earlier._replace(after=earlier.after - size)
            return compaction._replace(forms=forms, sizes=now, previous_sizes=earlier)
    return compaction
