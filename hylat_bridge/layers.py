"""The trained parts that sit outside the backbone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm


def unit(vectors: Tensor) -> Tensor:
    return rms_norm(vectors.float(), vectors.shape[-1:], eps=1e-6)


class LatentHead(nn.Module):
    """The `<bot>` and `<eot>` vectors, and the path from a hidden state back to an input.

    Raw hidden states are far larger than embeddings, and do not learn when fed back as they are.
    """

    scale: Tensor

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        width = embeddings.shape[1]
        self.register_buffer("scale", embeddings.float().square().mean().sqrt())
        self.bot = nn.Parameter(torch.randn(width) * self.scale.item())
        self.eot = nn.Parameter(torch.randn(width) * self.scale.item())
        self.feedback = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.feedback.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        state = unit(hidden)
        return unit(state + self.feedback(state)) * self.scale

    def enclose(self, latents: Tensor) -> Tensor:
        """(rows, k, width) becomes (rows, k + 2, width)."""
        rows = len(latents)
        return torch.cat([self.bot.expand(rows, 1, -1), latents, self.eot.expand(rows, 1, -1)], 1)


class Projector(nn.Module):
    """A GELU MLP from another network's vector to `k` unit vectors of the backbone's width."""

    def __init__(self, source_width: int, inner: list[int], k: int, width: int) -> None:
        super().__init__()
        self.k = k
        self.layers = nn.Sequential()
        for size in inner:
            self.layers.extend([nn.Linear(source_width, size), nn.GELU()])
            source_width = size
        self.layers.append(nn.Linear(source_width, k * width))

    def forward(self, source: Tensor) -> Tensor:
        return unit(self.layers(unit(source)).unflatten(-1, (self.k, -1)))


class StateBridge(nn.Module):
    """From a specialist's activations to a state token and the k embeddings behind it."""

    centre: Tensor
    spread: Tensor

    def __init__(self, source_width: int, inner: int, k: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(source_width))
        self.register_buffer("spread", torch.ones(source_width))
        self.anchor = nn.Parameter(torch.randn(width))
        self.projector = Projector(source_width, [inner, inner], k, width)

    def calibrate(self, vectors: Tensor) -> None:
        """Activations are mostly what all states share, which would drown their differences."""
        deviation = vectors.std(0, correction=0)
        self.centre.copy_(vectors.mean(0))
        self.spread.copy_(deviation + 0.1 * deviation.mean() + 1e-6)

    def forward(self, vectors: Tensor) -> Tensor:
        tokens = self.projector((vectors - self.centre) / self.spread)
        return torch.cat([unit(self.anchor).expand(len(tokens), 1, -1), tokens], dim=1)
