"""Drawing the arms of a holdout, and comparing them."""

import random

from pytest import approx

from pact_proxy.fingerprints import fingerprint
from pact_proxy.savings.holdout import COMPACTED, HOLDOUT, arm_of, compare
from pact_proxy.store.conversations import About, Conversation

IDS = [fingerprint(str(number)) for number in range(4000)]


def held_out(share):
    return {id for id in IDS if arm_of(id, share) == HOLDOUT}


def arm(name, costs, policy="trial"):
    about = About("tenant", "key", "model", policy, name)
    return [Conversation("id", about, {"cost": cost}, "") for cost in costs]


def test_the_share_is_kept_and_raising_it_moves_nobody_out():
    assert len(held_out(0.1)) / len(IDS) == approx(0.1, abs=0.015)
    assert set() == held_out(0) < held_out(0.1) < held_out(0.5) < held_out(1) == set(IDS)


def test_too_little_data_gives_means_and_no_interval():
    (result,) = compare(arm(COMPACTED, [1] * 100) + arm(HOLDOUT, [3] * 29))
    assert not result.enough_data
    assert result.measures["cost"].model_dump() == {"compacted": 1, "holdout": 3, "interval": None}


def test_policies_are_compared_apart_and_only_with_a_holdout():
    conversations = arm(HOLDOUT, [1], "one") + arm(COMPACTED, [1], "two") + arm("", [1], "three")
    assert [result.policy for result in compare(conversations)] == ["one", "two"]


def test_the_interval_covers_the_true_difference_about_95_times_in_100():
    draw, covered = random.Random(0), 0
    for _ in range(300):
        ours = arm(COMPACTED, [draw.gauss(7, 2) for _ in range(60)])
        theirs = arm(HOLDOUT, [draw.gauss(10, 3) for _ in range(30)])
        low, high = compare(ours + theirs)[0].measures["cost"].interval
        covered += low <= -3 <= high
    assert covered / 300 == approx(0.95, abs=0.03)
