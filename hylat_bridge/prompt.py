"""A model input in which tokens and latent vectors are mixed."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

LATENT = -1


@dataclass(frozen=True)
class Prompt:
    """`ids` holds `LATENT` wherever the next row of `latents` goes.

    `learned` marks the positions that training has to predict.
    """

    ids: tuple[int, ...] = ()
    learned: tuple[bool, ...] = ()
    latents: tuple[Tensor, ...] = ()

    @classmethod
    def of_tokens(cls, ids: list[int], learned: bool = False) -> Self:
        return cls(tuple(ids), (learned,) * len(ids))

    @classmethod
    def of_latents(cls, vectors: Tensor) -> Self:
        return cls((LATENT,) * len(vectors), (False,) * len(vectors), (vectors,))

    def __add__(self, other: "Prompt") -> "Prompt":
        return Prompt(
            self.ids + other.ids, self.learned + other.learned, self.latents + other.latents
        )

    def __len__(self) -> int:
        return len(self.ids)


def split_shared_text(prompts: list[Prompt]) -> tuple[Prompt, list[Prompt]]:
    """The text that opens every prompt, and what is left of each.

    One shared token stays with the rests, because it predicts their first.
    """
    first = prompts[0]
    length = 0
    for position in range(min(map(len, prompts))):
        token = first.ids[position]
        if token == LATENT or any(p.ids[position] != token or p.learned[position] for p in prompts):
            break
        length = position
    rests = [Prompt(p.ids[length:], p.learned[length:], p.latents) for p in prompts]
    return Prompt.of_tokens(list(first.ids[:length])), rests
