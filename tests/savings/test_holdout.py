"""Drawing the arms of a holdout, and comparing them."""

import random

import pytest
from pytest import approx

from benchmarks.holdout import CASES, verdicts
from pact_proxy.core.turns import fingerprint
from pact_proxy.savings.holdout import COMPACTED, HOLDOUT, arm_of, compare
from pact_proxy.savings.intervals import student
from pact_proxy.store.conversations import Conversation, counts
from pact_proxy.store.schema import SIDE_CALL, About, Stint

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


def run(arm, task, cost=1.0, turns=2, share=0.5, solved=None, also=(), **totals):
    """`also` are the stints of its other requests."""
    totals |= {"cost": cost, "requests": turns + len(also)}
    totals |= counts(Stint("trial", arm, "v1", share, str(task)), {"requests": turns})
    for stint in also:
        totals |= counts(stint, {"requests": 1})
    about = About("tenant", "key", "model", "trial", arm, updated=160)
    return Conversation("id", about, totals, "", began=100, solved=solved)


def both_arms(tasks, **fields):
    return [run(arm, (arm, n), **fields) for arm in (COMPACTED, HOLDOUT) for n in range(tasks)]


def test_ten_tasks_run_ten_times_are_ten_tasks():
    runs = [run(HOLDOUT if n < 5 else COMPACTED, n, cost=10 - n) for n in range(10)] * 10
    (result,) = compare(runs)
    assert (result.holdout_conversations, result.holdout_tasks) == (50, 5)
    assert (result.enough_data, result.more_runs_needed) == (False, 50)
    assert result.measures["cost"].interval is None


def test_reruns_neither_narrow_the_interval_nor_move_the_mean():
    runs = [each._replace(totals=each.totals | {"cost": n}) for n, each in enumerate(both_arms(30))]
    once, often = (compare(each)[0].measures["cost"] for each in (runs, runs + runs[:3] * 40))
    assert (often.compacted, *often.interval) == approx((once.compacted, *once.interval))


@pytest.mark.parametrize(
    "other",
    [Stint("off"), Stint("trial", HOLDOUT, "v1", 0.9, "0"), Stint("trial", COMPACTED, "v2", 0.5)],
    ids=["switched", "other arm", "edited"],
)
def test_a_run_whose_policy_changed_is_left_out_and_counted(other):
    (result,) = compare([run(COMPACTED, 0, cost=99, also=[other]), run(COMPACTED, 1)])
    assert (result.switched_left_out, result.compacted_conversations) == (1, 1)
    assert result.measures["cost"].compacted == 1


def test_a_side_call_is_no_run_and_no_turn():
    (result,) = compare([run(HOLDOUT, n, turns=n, also=[SIDE_CALL]) for n in (0, 3)])
    assert (result.side_calls_left_out, result.holdout_conversations) == (1, 1)
    assert result.measures["turns"].holdout == 3


def test_a_change_of_share_does_not_pass_for_a_saving():
    """The tasks grew dearer just when more of them were held out."""
    early = [run(HOLDOUT if n < 20 else COMPACTED, n, 1, share=0.1) for n in range(200)]
    late = [run(HOLDOUT if n < 100 else COMPACTED, -1 - n, 9, share=0.5) for n in range(200)]
    (result,) = compare(early + late)
    cost = result.measures["cost"]
    assert (cost.compacted, cost.holdout, result.share_changed) == (approx(5), approx(5), True)


def test_with_no_price_tokens_are_compared():
    (result,) = compare(both_arms(30, cost=0, unpriced_requests=2, input_tokens=7, solved=True))
    assert result.measures["cost"].holdout is result.measures["cost_per_solved"].holdout is None
    assert result.measures["tokens"].holdout == result.measures["tokens_per_solved"].holdout == 7
    assert result.verdicts["tokens"].finding == "unclear"


def test_failures_are_charged_to_the_solved_tasks_and_unjudged_runs_are_not():
    ours = [run(COMPACTED, n, 2, solved=n % 4 == 0) for n in range(60)]
    theirs = [run(HOLDOUT, -1 - n, 3, solved=n % 4 > 0) for n in range(60)]
    (result,) = compare([*ours, *theirs, run(COMPACTED, "unjudged", 2)])
    assert result.measures["solve_rate"].model_dump()["compacted"] == 0.25
    per_solved = result.measures["cost_per_solved"]
    assert (per_solved.compacted, per_solved.holdout) == (8, 4)
    assert result.verdicts["solve_rate"].finding == result.verdicts["cost"].finding == "lower"


def test_no_failure_in_thirty_leaves_the_solve_rate_in_doubt():
    low, high = compare(both_arms(30, solved=True))[0].measures["solve_rate"].interval
    assert low < -0.09 < 0.09 < high


def test_the_runs_that_are_asked_for_bring_the_verdict():
    def runs(tasks):
        ours = [run(COMPACTED, n, 8 + n % 2 * 10) for n in range(tasks)]
        return ours + [run(HOLDOUT, -1 - n, 10 + n % 2 * 10) for n in range(tasks)]

    verdict = compare(runs(30))[0].verdicts["cost"]
    assert verdict.finding == "unclear"
    assert compare(runs(30 + verdict.more_runs // 2))[0].verdicts["cost"].finding == "lower"


def test_students_quantiles_are_those_of_the_tables():
    assert (student(0.975, 29), student(0.9975, 10)) == approx((2.045, 3.581), abs=0.005)


def test_at_most_8_in_100_holdouts_find_a_difference_that_is_not_there():
    found = verdicts(CASES["heavy tails, few tasks"], 200)
    assert found.pop("compared") >= 140
    assert max(found.values()) <= 16


def test_a_true_rise_of_30_percent_in_turns_is_found():
    assert verdicts(CASES["30% more turns, 400 tasks"], 10)["firm on turns"] >= 9
