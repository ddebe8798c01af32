"""What a holdout measures of each run."""

from collections.abc import Callable
from typing import NamedTuple

from pact_proxy.savings.intervals import Part
from pact_proxy.store.conversations import Conversation


class Run(NamedTuple):
    """A conversation of an agent that stayed under one policy, in one arm."""

    conversation: Conversation
    arm: str
    task: str
    share: float  # that was being held out; 0 if unknown
    turns: float
    is_priced: bool


def _cost(run: Run) -> float | None:
    return run.conversation.totals.get("cost", 0) if run.is_priced else None


def _tokens(run: Run) -> float:
    totals = run.conversation.totals
    return totals.get("input_tokens", 0) + totals.get("output_tokens", 0)


def _seconds(run: Run) -> float | None:
    """From its first request to its last, so one request tells nothing."""
    began, ended = run.conversation.began, run.conversation.about.updated
    return ended - began if 0 < began < ended else None


Measure = Callable[[Run], Part | None]  # None where the run cannot tell


def _per_run(amount_of: Callable[[Run], float | None]) -> Measure:
    return lambda run: None if (amount := amount_of(run)) is None else Part(amount, 1)


def _per_solved(amount_of: Callable[[Run], float | None]) -> Measure:
    """What the failures used is charged to the successes."""

    def measure(run: Run) -> Part | None:
        amount, solved = amount_of(run), run.conversation.solved
        return None if amount is None or solved is None else Part(amount, solved)

    return measure


MEASURES: dict[str, Measure] = {
    "cost": _per_run(_cost),
    "tokens": _per_run(_tokens),
    "turns": _per_run(lambda run: run.turns),
    "elapsed_seconds": _per_run(_seconds),
    "repeated_actions": _per_run(lambda run: run.conversation.about.repeated_actions),
    "failed_actions": _per_run(lambda run: run.conversation.about.failed_actions),
    "upstream_errors": _per_run(lambda run: run.conversation.totals.get("upstream_errors", 0)),
    "solve_rate": _per_run(lambda run: run.conversation.solved),
    "cost_per_solved": _per_solved(_cost),
    "tokens_per_solved": _per_solved(_tokens),
}
