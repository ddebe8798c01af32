"""Reads the conversations that a holdout compares."""

import math
from collections import Counter
from collections.abc import Iterator

from pact_proxy.store import stints
from pact_proxy.store.conversations import Conversation, Conversations, Sent
from pact_proxy.store.stints import SIDE_CALL, Stint
from pact_proxy.store.tasks import task_fingerprint

COMPACTED, HOLDOUT = "compacted", "holdout"
_BATCH = 200  # so that no read keeps the store from others for long


def in_holdouts(conversations: Conversations, tenant: str | None) -> Iterator[Conversation]:
    """All that have had a request in either arm, each with its stints among its totals."""
    ids = conversations.ids(tenant, 0, math.inf)
    for start in range(0, len(ids), _BATCH):
        for each in conversations.find(ids[start : start + _BATCH], tenant):
            if each.about.arm and not stints.are_complete(each.totals):
                yield _from_requests(each, conversations)
            elif each.about.arm or any(stint.arm for stint in stints.stints_in(each.totals)):
                yield each


def _from_requests(each: Conversation, conversations: Conversations) -> Conversation:
    """The slow way, for what earlier releases stored."""
    requests, about = conversations.requests(each.id).values(), each.about
    opening = conversations.opening_of(each)
    # With no text, any two of them may be reruns.
    task = task_fingerprint(opening) if opening else "unknown"

    def stint_of(sent: Sent) -> Stint:
        if "plain-chat" in sent.skipped:
            return SIDE_CALL
        arm = HOLDOUT if "holdout" in sent.skipped else COMPACTED
        return Stint(sent.policy, arm if sent.policy == about.policy else "", task=task)

    totals = stints.without_counts(each.totals)
    for stint, count in Counter(map(stint_of, requests)).items():
        totals |= stints.counts(stint, {"requests": count})
    return each._replace(totals=totals)
