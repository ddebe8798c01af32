"""95% intervals for observations that come in clusters, such as the turns of one task."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t as student

Values = NDArray[np.float64]


def mean_by_cluster(values: Values, clusters: Values) -> dict[str, Any]:
    """A lone cluster gives no interval."""
    mean, noise = float(values.mean()), _noise([values], clusters)
    if noise is None:
        return {"mean": mean, "interval": None}
    margin = float(np.sqrt(noise[0, 0]))
    return {"mean": mean, "interval": [mean - margin, mean + margin]}


def share_by_cluster(part: Values, whole: Values, clusters: Values) -> dict[str, Any]:
    """The ratio of two means, with Fieller's interval, unless the whole may be nothing.

    It includes zero just when the part's own interval does. A jackknife of the ratio may not.
    """
    above, below, noise = float(part.mean()), float(whole.mean()), _noise([part, whole], clusters)
    if noise is None or below <= np.sqrt(noise[1, 1]):
        return {"mean": above / below if below > 0 else None, "interval": None}
    # The ends are the shares at which the interval of `part - share * whole` just reaches zero.
    terms = [below**2 - noise[1, 1], 2 * (noise[0, 1] - above * below), above**2 - noise[0, 0]]
    return {"mean": above / below, "interval": sorted(np.roots(terms).real.tolist())}


def _noise(columns: list[Values], clusters: Values) -> Values | None:
    """The covariance of the columns' means, times the square of Student's t.

    It is a jackknife that leaves out one cluster at a time: with few, a bootstrap is too narrow.
    """
    rests = [clusters != cluster for cluster in np.unique(clusters)]
    if not (freedom := len(rests) - 1):
        return None
    means = [[column[rest].mean() for rest in rests] for column in columns]
    return np.atleast_2d(np.cov(means, bias=True) * freedom * student.ppf(0.975, freedom) ** 2)


def wilson(share: float, count: int) -> list[float]:
    """For a mean of `count` values from 0 to 1. It stays wide when all of them are alike."""
    spread = 1.96**2 / count
    margin = float(np.sqrt(spread * share * (1 - share) + spread**2 / 4))
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-margin, margin))
    return [max(0.0, low), min(1.0, high)]
