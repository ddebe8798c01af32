"""Leaves a share of conversations uncompacted, and compares the two arms."""

from collections.abc import Callable
from math import sqrt
from statistics import fmean, variance

from pydantic import BaseModel

from pact_proxy.store.conversations import Conversation

COMPACTED, HOLDOUT = "compacted", "holdout"
MIN_CONVERSATIONS = 30  # in each arm
_T_95 = 2.045  # Student's t for the smallest arm that we accept, and so wide enough for any

_MEASURES: dict[str, Callable[[Conversation], float]] = {
    "cost": lambda c: c.totals.get("cost", 0),
    "turns": lambda c: c.totals.get("requests", 0),
    "repeated_actions": lambda c: c.about.repeated_actions,
    "failed_actions": lambda c: c.about.failed_actions,
    "upstream_errors": lambda c: c.totals.get("upstream_errors", 0),
}


class Difference(BaseModel):
    """Means per conversation. The 95% interval is that of compacted minus holdout."""

    compacted: float | None
    holdout: float | None
    interval: tuple[float, float] | None


class Comparison(BaseModel):
    policy: str
    compacted_conversations: int
    holdout_conversations: int
    enough_data: bool
    needed_per_arm: int = MIN_CONVERSATIONS
    measures: dict[str, Difference]


def arm_of(conversation: str, share: float) -> str:
    """An id is a hash, so every replica draws the same lot without asking the store."""
    if not share:
        return ""
    return HOLDOUT if int(conversation[:8], 16) < share * 16**8 else COMPACTED


def compare(conversations: list[Conversation]) -> list[Comparison]:
    policies = sorted({c.about.policy for c in conversations if c.about.arm})
    return [_compare(p, [c for c in conversations if c.about.policy == p]) for p in policies]


def _compare(policy: str, conversations: list[Conversation]) -> Comparison:
    arms = [[c for c in conversations if c.about.arm == arm] for arm in (COMPACTED, HOLDOUT)]
    enough = min(map(len, arms)) >= MIN_CONVERSATIONS
    measures = {}
    for name, measure in _MEASURES.items():
        ours, theirs = ([measure(c) for c in arm] for arm in arms)
        measures[name] = Difference(
            compacted=fmean(ours) if ours else None,
            holdout=fmean(theirs) if theirs else None,
            interval=_interval(ours, theirs) if enough else None,
        )
    return Comparison(
        policy=policy,
        compacted_conversations=len(arms[0]),
        holdout_conversations=len(arms[1]),
        enough_data=enough,
        measures=measures,
    )


def _interval(ours: list[float], theirs: list[float]) -> tuple[float, float]:
    margin = _T_95 * sqrt(variance(ours) / len(ours) + variance(theirs) / len(theirs))
    difference = fmean(ours) - fmean(theirs)
    return difference - margin, difference + margin
