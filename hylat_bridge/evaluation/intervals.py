"""95% intervals for observations that come in clusters, such as the turns of one task."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t as student

Values = NDArray[np.float64]


def ratio_by_cluster(above: Values, below: Values, clusters: Values) -> dict[str, Any]:
    """The ratio of two sums, with a jackknife that leaves out one cluster at a time.

    With few clusters a bootstrap is too narrow. What has no positive divisor is None.
    """
    if below.sum() <= 0:
        return {"mean": None, "interval": None}
    mean = float(above.sum() / below.sum())
    rests = [clusters != cluster for cluster in np.unique(clusters)]
    if any(below[rest].sum() <= 0 for rest in rests):
        return {"mean": mean, "interval": None}
    ratios = np.array([above[rest].sum() / below[rest].sum() for rest in rests])
    freedom = len(rests) - 1
    margin = float(student.ppf(0.975, freedom) * np.sqrt(freedom * ratios.var()))
    return {"mean": mean, "interval": [mean - margin, mean + margin]}


def wilson(share: float, count: int) -> list[float]:
    """For a mean of `count` values from 0 to 1. It stays wide when all of them are alike."""
    spread = 1.96**2 / count
    margin = float(np.sqrt(spread * share * (1 - share) + spread**2 / 4))
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-margin, margin))
    return [max(0.0, low), min(1.0, high)]
