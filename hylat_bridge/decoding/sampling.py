"""Chooses the next token."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    stop: tuple[str, ...] = ()


class Sampler:
    """Has a generator of its own, so that a seeded reply does not depend on its batch."""

    def __init__(self, settings: Sampling, device: torch.device) -> None:
        self.temperature = settings.temperature
        self.generator = torch.Generator(device)
        self.generator.manual_seed(
            self.generator.seed() if settings.seed is None else settings.seed
        )
        self.filters: list[Any] = []
        if settings.top_k > 0:
            self.filters.append(TopKLogitsWarper(settings.top_k))
        if settings.top_p < 1:
            self.filters.append(TopPLogitsWarper(settings.top_p))

    def __call__(self, logits: Tensor) -> int:
        if self.temperature < 1e-5:
            return int(logits.argmax())
        scores = logits[None].float() / self.temperature
        for narrow in self.filters:
            scores = narrow(None, scores)
        return int(torch.multinomial(scores.softmax(-1), 1, generator=self.generator))
