"""Multinomial logistic regression, with its penalty chosen on rows that are held back."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

PENALTIES = (1.0, 0.1, 1e-2, 1e-3, 1e-4, 1e-5)
ITERATIONS = 60


@dataclass(frozen=True)
class Regression:
    used: Tensor  # the columns that vary
    centre: Tensor
    spread: Tensor
    weights: Tensor  # the last row is the bias

    def chances(self, rows: Tensor) -> Tensor:
        return _logits((rows[:, self.used] - self.centre) / self.spread, self.weights).softmax(1)


def regress(rows: Tensor, labels: Tensor, classes: int, held_back: Tensor) -> Regression:
    used = (rows != rows[0]).any(0)
    rows = rows[:, used]
    centre = rows.mean(0)
    deviation = (rows - centre).square().mean(0).sqrt()
    # A column that is nearly always the same would turn its rare values into outliers.
    spread = torch.maximum(deviation, (rows - centre).abs().amax(0) / 10)
    rows = (rows - centre) / spread
    fitting, checking = rows[~held_back], rows[held_back]
    weights = torch.zeros(rows.shape[1] + 1, classes)
    best = (torch.inf, PENALTIES[0], weights)
    for penalty in PENALTIES:
        weights = _descend(fitting, labels[~held_back], weights, penalty)
        loss = cross_entropy(_logits(checking, weights), labels[held_back]).item()
        if loss >= best[0]:
            break
        best = (loss, penalty, weights)
    return Regression(used, centre, spread, _descend(rows, labels, best[2], best[1]))


def _logits(rows: Tensor, weights: Tensor) -> Tensor:
    return rows @ weights[:-1] + weights[-1]


def _descend(rows: Tensor, labels: Tensor, start: Tensor, penalty: float) -> Tensor:
    weights, wanted = start.clone(), one_hot(labels, start.shape[1])
    optimizer = torch.optim.LBFGS(
        [weights],
        max_iter=ITERATIONS,
        history_size=10,
        tolerance_change=1e-6,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        logits = _logits(rows, weights)
        errors = (logits.softmax(1) - wanted) / len(rows)
        slopes = (errors.T @ rows).T + penalty * weights[:-1]
        weights.grad = torch.cat([slopes, errors.sum(0, keepdim=True)])
        return cross_entropy(logits, labels) + penalty / 2 * weights[:-1].square().sum()

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach()
