"""Reads several sequences' inputs in one pass, packed end to end.

Only attention tells them apart, so each keeps its own KV cache, and a batch is just a list.
"""

from collections.abc import Iterator
from itertools import accumulate, count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, DynamicCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from hylat_bridge.context import Context
from hylat_bridge.decoding.memory import Memory

PACKED = "hylat_packed"


class _Pass(NamedTuple):
    memories: list[Memory]
    lengths: list[int]
    windows: dict[int, int]
    layers: Iterator[int]


class Reader:
    def __init__(self, backbone: Any) -> None:
        self._backbone = backbone
        # Others have attention of their own making, which only they can compute.
        is_plain = backbone.is_backend_compatible() and backbone._supports_sdpa
        self.packs = is_plain and not getattr(backbone.config, "attention_chunk_size", None)
        self._windows = {
            number: window
            for number, layer in enumerate(DynamicCache(config=backbone.config).layers)
            if (window := getattr(layer, "sliding_window", None))
        }

    def read(
        self, memories: list[Memory], embeds: Tensor, lengths: list[int]
    ) -> tuple[Tensor, Tensor]:
        """The hidden state and logits at the end of each input. Unless `packs`, give just one."""
        if not self.packs:
            [memory] = memories
            context = Context.resume(self._backbone, memory.past(memory.length))
            output = context.feed(embeds, logits_at=slice(-1, None))
            memory.extend(context.past)
            return output.hidden[:, -1], output.logits
        hidden, logits = self._forward(_Pass(memories, lengths, self._windows, count()), embeds)
        for memory, length in zip(memories, lengths, strict=True):
            memory.length += length
        return hidden, logits

    def _forward(self, packed: _Pass, embeds: Tensor) -> tuple[Tensor, Tensor]:
        spans = zip(packed.memories, packed.lengths, strict=True)
        positions = [at for m, length in spans for at in range(m.length, m.length + length)]
        ends, seen = [end - 1 for end in accumulate(packed.lengths)], []

        def narrow(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            seen.append(inputs[0][:, ends])
            return (seen[0],)

        config = self._backbone.config
        # For this pass only: encoding and training use the same backbone with its own attention.
        usual, config._attn_implementation = config._attn_implementation, PACKED
        try:
            with self._backbone.get_output_embeddings().register_forward_pre_hook(narrow):
                result = self._backbone(
                    inputs_embeds=embeds,
                    position_ids=torch.tensor([positions], device=embeds.device),
                    use_cache=False,
                    packed=packed,
                )
        finally:
            config._attn_implementation = usual
        return seen[0][0], result.logits[0]


def _attend(
    module: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    _mask: None,
    *,
    packed: _Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layer, outputs = next(packed.layers), []
    window = sliding_window or packed.windows.get(layer)
    pieces = (states.split_with_sizes(packed.lengths, dim=2) for states in (queries, keys, values))
    for memory, query, key, value in zip(packed.memories, *pieces, strict=True):
        key, value = memory.write(layer, key, value)
        if window:
            first = max(0, memory.length + 1 - window)
            key, value = key[:, :, first:], value[:, :, first:]
        mask = _mask_for(query.shape[2], key.shape[2], window, query.device)
        outputs.append(sdpa_attention_forward(module, query, key, value, mask, scaling=scaling)[0])
    return torch.cat(outputs, dim=1), None


def _mask_for(new: int, total: int, window: int | None, device: torch.device) -> Tensor | None:
    """None where attention needs no mask, which lets it take its fastest kernel."""
    if new == 1 or (new == total and total <= (window or total)):
        return None
    mask = torch.ones(1, 1, new, total, dtype=torch.bool, device=device).tril(total - new)
    return mask.triu(total - new - window + 1) if window else mask


AttentionInterface.register(PACKED, _attend)
