"""Reads a long batch in chunks whose activations are recomputed for the backward pass.

The backbone's own gradient checkpointing drops the KV cache, which corrupts the latents. Here a
chunk is a pure function from the keys and values before it to those after it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from hylat_bridge.context import Context, KeyValues, Output

CHUNKS_IN_BUDGET = 8  # a chunk attends to all before it, so it costs more than its share


def feed_within(
    budget: int | None,
    context: Context,
    embeds: Tensor,
    present: Tensor,
    logits_at: Tensor | None = None,
    layers: bool = False,
) -> Output:
    """As `context.feed`, but a context of over `budget` tokens keeps only its keys and values."""
    rows, length = present.shape
    wanted = torch.zeros_like(present) if logits_at is None else logits_at
    tokens = rows * (context.mask.shape[1] + length)
    if budget is None or tokens <= budget or not torch.is_grad_enabled():
        return context.feed(embeds, present, wanted, layers)

    def read(past: KeyValues, mask: Tensor, chunk: slice) -> tuple[Any, ...]:
        fresh = Context(context.backbone, past, mask)
        output = fresh.feed(embeds[:, chunk], present[:, chunk], wanted[:, chunk], layers)
        return fresh.past, fresh.mask, output

    past, mask = context.past if context.mask.shape[1] else [], context.mask
    size = max(1, budget // CHUNKS_IN_BUDGET // rows)
    chunks, outputs = [slice(start, start + size) for start in range(0, length, size)], []
    for chunk in chunks:
        past, mask, output = checkpoint(read, past, mask, chunk, use_reentrant=False)
        outputs.append(output)
    context.cache, context.mask = Context(context.backbone, past, mask).cache, mask
    # Logits are due row after row, and came chunk after chunk.
    row_of_each = torch.cat([wanted[:, chunk].nonzero()[:, 0] for chunk in chunks])
    return Output(
        torch.cat([output.hidden for output in outputs], 1),
        torch.cat([output.logits for output in outputs])[row_of_each.argsort(stable=True)],
        tuple(torch.cat(layer, 1) for layer in zip(*(o.layers for o in outputs), strict=True)),
    )
