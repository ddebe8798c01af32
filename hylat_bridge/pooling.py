"""An encoder that pools a text's own embeddings, so that a reader can use it from the first step.

A small network scores each word. The tokens of the best words each anchor one latent, which is the
attention-weighted mean of the embeddings nearest to that anchor, plus a learned correction.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hylat_bridge.clues import CLUES, Clues
from hylat_bridge.layers import unit

INNER = 48
DILATIONS = (1, 2, 4)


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

    def read(self, embeds: Tensor, clues: Clues) -> tuple[Tensor, Tensor]:
        """Each token's state, and its salience: the log-odds that an action will use it."""
        # Rounding would change which tokens are anchors, between training and serving.
        with torch.autocast(embeds.device.type, enabled=False):
            words = self.words(unit(embeds - self.centre)) / math.sqrt(INNER)
            states = words + self.clues(torch.tensor(clues.rows).to(words))
            for convolution in self.neighbours:
                states = states + gelu(convolution(states.T).T)
            # Half a name is of no use, so the tokens of a word share one score.
            word, scores = torch.tensor(clues.word, device=embeds.device), self.salience(states)
            sums = scores.new_zeros(clues.word[-1] + 1).index_add(0, word, scores[:, 0])
            return unit(states), (sums / word.bincount())[word]

    def forward(self, embeds: Tensor, clues: Clues, count: int) -> Tensor:
        """`count` latents, in the order of the text. It may not exceed the number of tokens."""
        states, salience = self.read(embeds, clues)
        anchors = salience.argsort(descending=True, stable=True)[:count].sort().values
        offsets = torch.arange(len(embeds), device=embeds.device) - anchors[:, None]
        is_near = offsets.abs().argmin(0) == torch.arange(count, device=embeds.device)[:, None]
        with torch.autocast(embeds.device.type, enabled=False):
            scores = salience + self.attention(states)[:, 0] + self.anchor_bonus * (offsets == 0)
            weights = scores.masked_fill(~is_near, -math.inf).softmax(1)
            spread = (embeds - self.centre).square().mean().sqrt()
            correction = self.correction(weights @ states) * spread
            return torch.as_tensor(weights @ embeds.float() + correction)
