"""What the store keeps for a holdout, and what it makes of earlier releases' conversations."""

import time

from pact_proxy.core.turns import UNCHANGED
from pact_proxy.savings.holdout import compare
from pact_proxy.store.arms import in_holdouts
from pact_proxy.store.base import Put
from pact_proxy.store.codec import encode
from pact_proxy.store.conversations import Conversations

DAY = 86400


def as_released(store, id, *requests, age=0, task=None):
    """Each request is its policy and what it skipped."""
    now = time.time() - age
    about = ["us", "key", "model", requests[-1][0], "holdout", len(requests) - 1, 0, 0, now]
    totals = {"total:requests": b"%d" % len(requests), "total:cost": b"1"}
    head, opening = "step:0" if task else "", [None, [["user", task]]]
    text = {head: encode(["tools:0", "turn:0", UNCHANGED, ""]), "turn:0": encode(opening)}
    sent = {
        str(at): encode([now - len(requests) + at + 1, "model", policy, 9, 9, skipped, head])
        for at, (policy, *skipped) in enumerate(requests)
    }
    store.apply(
        [
            Put(f"conversation:{id}", {"about": encode(about), **totals}, DAY),
            Put(f"requests:{id}", sent, DAY),
            Put(f"text:{id}", text if task else {}, DAY),
            Put("index:us", {id: encode([now, 1])}),
            Put("tenants", {"us": b"1"}),
        ]
    )


def test_earlier_releases_conversations_are_sorted_by_their_requests(store):
    held = ("trial", "holdout")
    as_released(store, "run", held, held, held, task="Fix it.")
    as_released(store, "rerun", held, held, held, task="Fix it.")
    as_released(store, "other", held, held, held, task="Test it.")
    for id in ("no text", "nor here"):
        as_released(store, id, held, held, held)
    as_released(store, "switched", held, ("off",), held)
    as_released(store, "title", (*held, "plain-chat"))
    conversations = Conversations(store, DAY, 1e6)
    assert conversations.set_outcome(*conversations.find(["run"], "us"), True)

    (result,) = compare(in_holdouts(conversations, "us"))

    assert (result.holdout_conversations, result.holdout_tasks) == (5, 3)
    assert (result.switched_left_out, result.side_calls_left_out) == (1, 1)
    means = [result.measures[name].holdout for name in ("turns", "elapsed_seconds", "solve_rate")]
    assert means == [3, None, 1]
    assert list(in_holdouts(conversations, "them")) == []


def test_an_outcome_outlives_neither_retention_nor_deletion(store):
    conversations = Conversations(store, DAY, 1e6)
    as_released(store, "old", ("trial",), age=DAY + 1)
    as_released(store, "deleted", ("trial",))
    old, deleted = conversations.find(["old", "deleted"], None)
    conversations.delete("deleted", "us")

    assert [conversations.set_outcome(each, True) for each in (old, deleted)] == [True, False]

    conversations.sweep()
    assert store.read("conversation:old") == store.read("conversation:deleted") == {}


def test_one_replica_books_a_turns_rereads(store):
    one, two = Conversations(store, DAY, 1e6), Conversations(store, DAY, 1e6)
    assert one.claim_rereads("id", "turn", "first")
    assert not two.claim_rereads("id", "turn", "second")
    assert two.claim_rereads("id", "next turn", "second")
