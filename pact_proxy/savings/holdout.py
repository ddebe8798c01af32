"""Leaves a share of conversations uncompacted, and compares the two arms."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, hypot
from statistics import NormalDist
from typing import Literal

from pydantic import BaseModel

from pact_proxy.core.policy import Policy
from pact_proxy.core.turns import fingerprint
from pact_proxy.savings.intervals import Arm, Gap, Part, figure, gap_between
from pact_proxy.savings.measures import MEASURES, Measure, Run
from pact_proxy.store.conversations import Conversation, stints_in
from pact_proxy.store.schema import COMPACTED as COMPACTED
from pact_proxy.store.schema import HOLDOUT as HOLDOUT
from pact_proxy.store.schema import SIDE_CALL, Stint

MIN_CONVERSATIONS = 30  # in each arm, and each of another task
MIN_SOLVED = 10  # tasks in each arm, for a figure per solved task
RISK = 0.05
POWER = 0.8
LEAST_GAP = 0.1  # share of the held-out figure that is worth planning for
_LEAST_SHARE = 1e-9

Finding = Literal["too-early", "unclear", "perhaps-lower", "perhaps-higher", "lower", "higher"]


class Difference(BaseModel):
    """Means per conversation. The 95% interval is that of compacted minus holdout."""

    compacted: float | None
    holdout: float | None
    interval: tuple[float, float] | None


class Verdict(BaseModel):
    finding: Finding
    more_runs: int | None  # of new tasks, in both arms together; None if that cannot be told


class Comparison(BaseModel):
    policy: str
    compacted_conversations: int
    holdout_conversations: int
    enough_data: bool
    needed_per_arm: int = MIN_CONVERSATIONS
    measures: dict[str, Difference]
    verdicts: dict[str, Verdict] = {}
    compacted_tasks: int = 0
    holdout_tasks: int = 0
    more_runs_needed: int | None = None  # for `enough_data`
    compacted_outcomes: int = 0
    holdout_outcomes: int = 0
    unpriced_conversations: int = 0
    side_calls_left_out: int = 0
    switched_left_out: int = 0
    share: float | None = None  # of the newest run
    share_changed: bool = False
    since: float | None = None
    until: float | None = None


@dataclass
class _Trial:
    runs: list[Run] = field(default_factory=list)
    side_calls: int = 0
    switched: int = 0


def arm_of(conversation: str, share: float) -> str:
    """An id is a hash, so every replica draws the same lot without asking the store."""
    if not share:
        return ""
    return HOLDOUT if int(conversation[:8], 16) < share * 16**8 else COMPACTED


@lru_cache(256)
def version_of(policy: Policy) -> str:
    """It changes when a policy is edited in a way that its runs could notice."""
    fields = policy.model_dump_json(exclude={"holdout", "store_text"}, exclude_defaults=True)
    return fingerprint(fields)[:8]


def compare(conversations: Iterable[Conversation]) -> list[Comparison]:
    return [_compare(policy, trial) for policy, trial in sorted(_trials(conversations).items())]


def _trials(conversations: Iterable[Conversation]) -> dict[str, _Trial]:
    trials: defaultdict[str, _Trial] = defaultdict(_Trial)
    with_stints = [(each, _own_stints(each)) for each in conversations]
    runs_of = Counter(task for _, own in with_stints for task in {stint.task for stint in own})
    for place, (each, own) in enumerate(with_stints):
        if not own:
            if each.about.arm:
                trials[each.about.policy].side_calls += 1
        elif len({(stint.policy, stint.arm, stint.version) for stint in own}) > 1:
            for policy in {stint.policy for stint in own if stint.arm}:
                trials[policy].switched += 1
        elif own[0].arm:
            # A session's opening changes when the agent condenses it. Reruns share only the first.
            stint = max(own, key=lambda stint: (runs_of[stint.task], stint))
            trials[stint.policy].runs.append(_run(each, stint, stint.task or str(place)))
    return trials


def _own_stints(each: Conversation) -> list[Stint]:
    found = stints_in(each.totals) or [Stint(each.about.policy, each.about.arm)]
    return [stint for stint in found if stint != SIDE_CALL]


def _run(each: Conversation, stint: Stint, task: str) -> Run:
    totals = each.totals
    aside = stints_in(totals, "requests").get(SIDE_CALL, 0)
    unpriced = totals.get("unpriced_requests", 0)
    is_priced = unpriced <= (aside if totals.get("cost") else 0)
    turns = max(totals.get("requests", 0) - aside, 0)
    return Run(each, stint.arm, task, stint.share, turns, is_priced)


def _compare(policy: str, trial: _Trial) -> Comparison:
    runs = sorted(trial.runs, key=lambda run: run.conversation.about.updated)
    shares = [run.share for run in runs if run.share]
    ours, theirs = ([run for run in runs if run.arm == arm] for arm in (COMPACTED, HOLDOUT))
    tasks = [len({run.task for run in arm}) for arm in (ours, theirs)]
    share = shares[-1] if shares else None
    weights = _weights(runs, shares[0] if shares else 0.5)
    arms = {name: _arms(runs, weights, measure) for name, measure in MEASURES.items()}
    gaps = {name: gap for name in arms if (gap := _gap(name, *arms[name]))}
    starts = (run.conversation.began or run.conversation.about.updated for run in runs)
    likely = share or len(theirs) / max(len(runs), 1)
    return Comparison(
        policy=policy,
        compacted_conversations=len(ours),
        holdout_conversations=len(theirs),
        enough_data=min(tasks) >= MIN_CONVERSATIONS,
        measures={name: _difference(*arms[name], gaps.get(name)) for name in arms},
        verdicts={name: _verdict(*arms[name], gaps.get(name), len(gaps), likely) for name in arms},
        compacted_tasks=tasks[0],
        holdout_tasks=tasks[1],
        more_runs_needed=_runs_to_fill(tasks[0], tasks[1], likely),
        compacted_outcomes=sum(run.conversation.solved is not None for run in ours),
        holdout_outcomes=sum(run.conversation.solved is not None for run in theirs),
        unpriced_conversations=sum(not run.is_priced for run in runs),
        side_calls_left_out=trial.side_calls,
        switched_left_out=trial.switched,
        share=share,
        share_changed=len(set(shares)) > 1,
        since=min(starts, default=None),
        until=runs[-1].conversation.about.updated if runs else None,
    )


def _weights(runs: list[Run], usual_share: float) -> list[float]:
    """Against the odds of each run's arm, so that a period with another share weighs the same in
    both. While the share stays, all are 1."""
    odds, least = [], {COMPACTED: 1.0, HOLDOUT: 1.0}
    for run in runs:
        share = run.share or usual_share
        odds.append(max(share if run.arm == HOLDOUT else 1 - share, _LEAST_SHARE))
        least[run.arm] = min(least[run.arm], odds[-1])
    return [least[run.arm] / each for run, each in zip(runs, odds, strict=True)]


def _arms(runs: list[Run], weights: list[float], measure: Measure) -> tuple[Arm, Arm]:
    """The runs of a task, in whichever arm, together weigh as one."""
    parts = [(run, weight, measure(run)) for run, weight in zip(runs, weights, strict=True)]
    reruns = Counter(run.task for run, _, part in parts if part)
    arms: dict[str, dict[str, Part]] = {COMPACTED: {}, HOLDOUT: {}}
    for run, weight, part in parts:
        if part:
            amount, base = arms[run.arm].get(run.task, (0, 0))
            weight /= reruns[run.task]
            arms[run.arm][run.task] = Part(amount + weight * part.amount, base + weight * part.base)
    return arms[COMPACTED], arms[HOLDOUT]


def _gap(name: str, ours: Arm, theirs: Arm) -> Gap | None:
    if min(len(ours), len(theirs)) < MIN_CONVERSATIONS or _fewest_solved(ours, theirs) < MIN_SOLVED:
        return None
    # Thirty successes in a row do not show that the next task will be solved.
    one_task = hypot(1 / len(ours), 1 / len(theirs)) if name == "solve_rate" else 0
    return gap_between(ours, theirs, one_task)


def _fewest_solved(*arms: Arm) -> int:
    """For a figure per run, that is the number of tasks."""
    return min(sum(part.base > 0 for part in arm.values()) for arm in arms)


def _difference(ours: Arm, theirs: Arm, gap: Gap | None) -> Difference:
    interval = gap.interval(RISK) if gap else None
    return Difference(compacted=figure(ours), holdout=figure(theirs), interval=interval)


def _verdict(ours: Arm, theirs: Arm, gap: Gap | None, compared: int, share: float) -> Verdict:
    """Of many measures, one may stand out by chance. A firm verdict allows for their number."""
    tasks = len(ours.keys() | theirs.keys())
    if not gap:
        more, solved = _runs_to_fill(len(ours), len(theirs), share), _fewest_solved(ours, theirs)
        if more == 0:  # it lacks only solved tasks
            more = ceil(tasks * (MIN_SOLVED / solved - 1)) if solved else None
        return Verdict(finding="too-early", more_runs=more)
    low, high = gap.interval(RISK / compared)
    if low > 0 or high < 0:
        return Verdict(finding="higher" if low > 0 else "lower", more_runs=0)
    more = None
    if sought := max(abs(gap.size), LEAST_GAP * (figure(theirs) or 0)):
        found_at = (high - low) / 2 + NormalDist().inv_cdf(POWER) * gap.error
        more = max(ceil(tasks * ((found_at / sought) ** 2 - 1)), 0)
    low, high = gap.interval(RISK)
    finding: Finding = "perhaps-higher" if low > 0 else "perhaps-lower" if high < 0 else "unclear"
    return Verdict(finding=finding, more_runs=more)


def _runs_to_fill(compacted: int, held_out: int, share: float) -> int | None:
    """None if an arm that is short gets no runs."""
    arms = (compacted, 1 - share), (held_out, share)
    short = [(MIN_CONVERSATIONS - tasks, odds) for tasks, odds in arms if tasks < MIN_CONVERSATIONS]
    if any(odds < _LEAST_SHARE for _, odds in short):
        return None
    return max((ceil(round(missing / odds, 6)) for missing, odds in short), default=0)
