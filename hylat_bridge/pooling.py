"""An encoder that pools a text's own embeddings, so that a reader can use it from the first step.

A small network scores each token. The best-scoring tokens each anchor one latent, which is the
attention-weighted mean of the embeddings nearest to that anchor, plus a learned correction.
"""

import math
from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hylat_bridge.layers import unit

INNER = 48
DILATIONS = (1, 2, 4)
CLUES = 8  # how many `_clues` gives for each token


class Pooler(nn.Module):
    centre: Tensor

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        width = embeddings.shape[1]
        self.register_buffer("centre", embeddings.float().mean(0))
        self.words = nn.Linear(width, INNER)
        nn.init.zeros_(self.words.weight)  # few logs would let it learn their words by heart
        self.clues = nn.Linear(CLUES, INNER)
        self.neighbours = nn.ModuleList(
            nn.Conv1d(INNER, INNER, 5, dilation=dilation, padding=2 * dilation)
            for dilation in DILATIONS
        )
        self.salience = nn.Linear(INNER, 1)
        self.attention = nn.Linear(INNER, 1)
        self.anchor_bonus = nn.Parameter(torch.tensor(3.0))
        self.correction = nn.Linear(INNER, width)
        for weight in (*self.attention.parameters(), *self.correction.parameters()):
            nn.init.zeros_(weight)

    def read(self, ids: tuple[int, ...], embeds: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's state, and its salience: the log-odds that an action will use it."""
        # Rounding would change which tokens are anchors, between training and serving.
        with torch.autocast(embeds.device.type, enabled=False):
            words = self.words(unit(embeds - self.centre)) / math.sqrt(INNER)
            states = words + self.clues(_clues(ids).to(words))
            for convolution in self.neighbours:
                states = states + gelu(convolution(states.T).T)
            return unit(states), self.salience(states)[:, 0]

    def forward(self, ids: tuple[int, ...], embeds: Tensor, count: int) -> Tensor:
        """`count` latents, in the order of the text. It may not exceed the number of tokens."""
        states, salience = self.read(ids, embeds)
        anchors = salience.topk(count).indices.sort().values
        offsets = torch.arange(len(ids), device=embeds.device) - anchors[:, None]
        is_near = offsets.abs().argmin(0) == torch.arange(count, device=embeds.device)[:, None]
        with torch.autocast(embeds.device.type, enabled=False):
            scores = salience + self.attention(states)[:, 0] + self.anchor_bonus * (offsets == 0)
            weights = scores.masked_fill(~is_near, -math.inf).softmax(1)
            spread = (embeds - self.centre).square().mean().sqrt()
            correction = self.correction(weights @ states) * spread
            return torch.as_tensor(weights @ embeds.float() + correction)


def _clues(ids: tuple[int, ...]) -> Tensor:
    """What a token's embedding does not say: where it stands, and whether the text repeats it."""
    pairs = list(zip((None, *ids), ids, strict=False))
    tokens_left, pairs_left = Counter(ids), Counter(pairs)
    times, pair_times, rows = tokens_left.copy(), pairs_left.copy(), []
    for at, (token, pair) in enumerate(zip(ids, pairs, strict=True)):
        tokens_left[token] -= 1
        pairs_left[pair] -= 1
        rows.append(
            [
                math.log(at + 1) / 2 - 2,
                math.log(len(ids) - at) / 2 - 2,
                2 * at / len(ids) - 1,
                math.log(times[token]),
                math.log(pair_times[pair]),
                tokens_left[token] > 0,
                pairs_left[pair] > 0,
                math.log(token + 1) / 2 - 3.5,  # vocabularies list their common tokens first
            ]
        )
    return torch.tensor(rows)
