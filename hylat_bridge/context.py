"""A batch of sequences that the backbone has read so far."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import DynamicCache

# Keys and values of each layer, shaped (rows, heads, positions, width).
KeyValues = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Output:
    hidden: Tensor  # (rows, positions, width), as the language head sees it
    logits: Tensor  # (requested positions, vocabulary)
    layers: tuple[Tensor, ...]


class Context:
    """Padding is masked and takes no position, so a row reads as it would alone."""

    def __init__(self, backbone: Any, past: KeyValues, mask: Tensor) -> None:
        self.backbone = backbone
        self.mask = mask
        # Without a config no layer is cut to its sliding window, so rows can be spliced.
        self.cache: Any = DynamicCache(past or None)

    @classmethod
    def empty(cls, backbone: Any, rows: int) -> Self:
        return cls(backbone, [], torch.ones(rows, 0, dtype=torch.bool, device=backbone.device))

    @classmethod
    def resume(cls, backbone: Any, past: KeyValues) -> Self:
        """One row that has read `past`."""
        length = past[0][0].shape[2] if past else 0
        return cls(backbone, past, torch.ones(1, length, dtype=torch.bool, device=backbone.device))

    @classmethod
    def join(cls, contexts: list[Self]) -> Self:
        if len(contexts) == 1:
            return contexts[0]
        length = max(context.mask.shape[1] for context in contexts)

        def stack(states: tuple[Tensor, ...]) -> Tensor:
            return torch.cat([pad(state, (0, 0, length - state.shape[2], 0)) for state in states])

        past = []
        for layer in zip(*(context.past for context in contexts), strict=True):
            keys, values = zip(*layer, strict=True)
            past.append((stack(keys), stack(values)))
        mask = torch.cat([pad(c.mask, (length - c.mask.shape[1], 0)) for c in contexts])
        return cls(contexts[0].backbone, past, mask)

    @property
    def past(self) -> KeyValues:
        return [(layer.keys, layer.values) for layer in self.cache.layers]

    def select(self, rows: list[int]) -> Self:
        """A copy of these rows, without the padding that none of them needs."""
        mask = self.mask[rows]
        used = mask.any(0).nonzero()
        span = slice(int(used[0]), int(used[-1]) + 1)
        past = [(keys[rows, :, span], values[rows, :, span]) for keys, values in self.past]
        return type(self)(self.backbone, past, mask[:, span])

    def feed(
        self,
        embeds: Tensor,
        present: Tensor | None = None,
        logits_at: Tensor | slice = slice(0),
        layers: bool = False,
    ) -> Output:
        """Reads `embeds`. `logits_at` is a mask of positions, or a slice of every row."""
        if present is None:
            present = self.mask.new_ones(embeds.shape[:2])
        self.mask = torch.cat([self.mask, present], dim=1)
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -embeds.shape[1] :]
        seen = []

        # Hooking the head spares it the other positions, and keeps whatever scaling or capping
        # the model applies to its logits.
        def narrow(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            seen.append(hidden := inputs[0])
            wanted = hidden[:, logits_at] if isinstance(logits_at, slice) else hidden[logits_at]
            return (wanted.reshape(1, -1, hidden.shape[-1]),)

        with self.backbone.get_output_embeddings().register_forward_pre_hook(narrow):
            result = self.backbone(
                inputs_embeds=embeds,
                attention_mask=self.mask,
                position_ids=positions,
                cache=self.cache,
                use_cache=True,
                output_hidden_states=layers,
            )
        return Output(seen[0], result.logits[0], result.hidden_states[1:] if layers else ())
