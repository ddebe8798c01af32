"""How well answers agree with the right ones, and by how much one arm leads, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hylat_bridge.evaluation.intervals import mean_by_cluster
from hylat_bridge.specialist.lessons import BLOCKS

RESAMPLES = 1000

Numbers = Sequence[float | None]  # None where an answer holds no number


def accuracy_lead(ours: Sequence[bool], theirs: Sequence[bool]) -> list[float]:
    """Paired, and by blocks of neighbours, because those may come from one game."""
    leads = np.subtract(ours, theirs, dtype=float)
    blocks = np.arange(len(leads), dtype=float) * BLOCKS // len(leads)
    return mean_by_cluster(leads, blocks)["interval"] or [-1.0, 1.0]


def spearman(expected: Numbers, given: Numbers) -> float | None:
    """Over the answers that hold a number. None if one side never varies."""
    sides = _complete(expected, given)
    return float(_correlation(*sides)) if all(len(set(side)) > 1 for side in sides) else None


def spearman_interval(
    expected: Numbers, ours: Numbers, theirs: Numbers | None = None
) -> list[float] | None:
    """By a bootstrap over items. With `theirs`, it is paired and for our lead."""
    sides = _complete(expected, ours, [0.0] * len(ours) if theirs is None else theirs)
    if (items := sides.shape[1]) < 2:
        return None
    truth, first, second = sides[:, np.random.default_rng(0).choice(items, (RESAMPLES, items))]
    leads = _correlation(truth, first) - _correlation(truth, second)
    return [float(end) for end in np.quantile(leads, (0.025, 0.975))]


def _complete(*sides: Numbers) -> Any:
    table = np.array(sides, dtype=float)
    return table[:, ~np.isnan(table).any(0)]


def _correlation(first: Any, second: Any) -> Any:
    """Of ranks, along the last axis. An answer that never varies has none."""
    a, b = (rankdata(side, axis=-1) - (side.shape[-1] + 1) / 2 for side in (first, second))
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)).clip(min=1e-9)
