"""How often a holdout gives a verdict: where there is no true difference, and where there is one.

python -m benchmarks.holdout [HOLDOUTS]
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pact_proxy.core.turns import fingerprint
from pact_proxy.savings.holdout import COMPACTED, Comparison, arm_of, compare
from pact_proxy.store.conversations import Conversation, counts
from pact_proxy.store.schema import SIDE_CALL, About, Stint


class Traffic(NamedTuple):
    tasks: int = 120
    share: float = 0.5
    spread: float = 0.5  # the deviation of the logarithm of a task's turns
    reruns: tuple[int, ...] = (1, 1, 1, 2, 5)  # one of these, for each task
    sessions: bool = False  # so that each rerun draws its own arm
    rise: float = 0  # in turns, under compaction


CASES = {
    "usual": Traffic(),
    "few tasks, ten runs each": Traffic(tasks=70, reruns=(10,)),
    "a few tasks rerun very often": Traffic(tasks=70, reruns=(1,) * 19 + (60,)),
    "heavy tails, few tasks": Traffic(tasks=70, spread=1.3),
    "heavy tails, a tenth held out": Traffic(tasks=360, share=0.1, spread=1.3),
    "session ids": Traffic(sessions=True),
    "session ids, heavy tails, a tenth held out": Traffic(260, 0.1, 1.3, sessions=True),
    "30% more turns, 120 tasks": Traffic(rise=0.3),
    "30% more turns, 400 tasks": Traffic(tasks=400, rise=0.3),
}


def holdout(traffic: Traffic, seed: int) -> Comparison:
    [comparison] = compare(_conversations(traffic, random.Random(seed)))
    return comparison


def _conversations(traffic: Traffic, draw: random.Random) -> Iterator[Conversation]:
    for _ in range(traffic.tasks):
        task, size = fingerprint(str(draw.random())), draw.lognormvariate(3, traffic.spread)
        ease = draw.betavariate(1, 1)
        # It is the hard tasks that are run again and again.
        for rerun in range(max(draw.choices(traffic.reruns, k=1 + (size > 30)))):
            arm = arm_of(fingerprint(task, str(rerun)) if traffic.sessions else task, traffic.share)
            turns = size * draw.lognormvariate(0, 0.25) * (1 + traffic.rise * (arm == COMPACTED))
            yield _run(Stint("trial", arm, "", traffic.share, task), round(turns) + 1, ease, draw)
        if draw.random() < 0.5:  # all calls for a title are alike, and fall in one arm
            about = About("", "", "", "trial", COMPACTED)
            yield Conversation("", about, {"requests": 1} | counts(SIDE_CALL, {"requests": 1}), "")


def _run(stint: Stint, turns: int, ease: float, draw: random.Random) -> Conversation:
    def events(rate: float) -> int:
        return int(draw.expovariate(1) * rate * turns + draw.random())

    tokens = 3000 * turns**1.5 * draw.lognormvariate(0, 0.3)
    asides = draw.randrange(3)
    totals = {"requests": turns + asides, "upstream_errors": events(0.003), "cost": tokens / 1e6}
    totals |= {"input_tokens": tokens} | counts(stint, {"requests": turns})
    totals |= counts(SIDE_CALL, {"requests": asides})
    if draw.random() < 0.05:
        totals |= counts(Stint("off"), {"requests": 1})
    ended = 1 + turns * draw.lognormvariate(2, 0.7)
    about = About("", "", "", "trial", stint.arm, turns, events(0.1), events(0.15), ended)
    return Conversation("", about, totals, "", began=1, solved=draw.random() < ease)


def verdicts(traffic: Traffic, holdouts: int = 200) -> Counter[str]:
    """By measure, the holdouts whose 95% interval leaves out zero. `firm` counts those with a firm
    verdict on any measure, and `compared` those with enough data."""
    found: Counter[str] = Counter()
    for seed in range(holdouts):
        result = holdout(traffic, seed)
        intervals = {name: each.interval or (0, 0) for name, each in result.measures.items()}
        found.update(name for name, (low, high) in intervals.items() if low > 0 or high < 0)
        found["firm"] += any(v.finding in ("lower", "higher") for v in result.verdicts.values())
        found["firm on turns"] += result.verdicts["turns"].finding == "higher"
        found["compared"] += result.enough_data
    return found


if __name__ == "__main__":
    for name, traffic in CASES.items():
        print(f"{name}: {dict(verdicts(traffic, *map(int, sys.argv[1:])).most_common())}")
