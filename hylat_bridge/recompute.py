"""Reads a long batch in chunks whose activations are recomputed for the backward pass.

The backbone's own gradient checkpointing drops the KV cache, which corrupts the latents. Here a
chunk is a pure function from the keys and values before it to its own, which alone are kept.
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
    (rows, length), before = present.shape, context.mask.shape[1]
    wanted = torch.zeros_like(present) if logits_at is None else logits_at
    tokens = rows * (before + length)
    if budget is None or tokens <= budget or not torch.is_grad_enabled():
        return context.feed(embeds, present, wanted, layers)

    def read(earlier: list[KeyValues], chunk: slice) -> tuple[Any, ...]:
        start = before + chunk.start
        fresh = Context(context.backbone, _joined(earlier), mask[:, :start])
        output = fresh.feed(embeds[:, chunk], present[:, chunk], wanted[:, chunk], layers)
        # Copies: a view would hold on to all that came before, once for every chunk.
        return [(k[:, :, start:].clone(), v[:, :, start:].clone()) for k, v in fresh.past], output

    mask, size = torch.cat([context.mask, present], 1), max(1, budget // CHUNKS_IN_BUDGET // rows)
    chunks = [slice(start, start + size) for start in range(0, length, size)]
    pieces = [context.past] if before else []
    outputs: list[Output] = []
    for chunk in chunks:
        piece, output = checkpoint(read, pieces, chunk, use_reentrant=False)
        pieces = [*pieces, piece]  # a new list, since the checkpoint holds the old one
        outputs.append(output)
    context.cache, context.mask = Context(context.backbone, _joined(pieces), mask).cache, mask
    # Logits are due row after row, and came chunk after chunk.
    row_of_each = torch.cat([wanted[:, chunk].nonzero()[:, 0] for chunk in chunks])
    return Output(
        torch.cat([output.hidden for output in outputs], 1),
        torch.cat([output.logits for output in outputs])[row_of_each.argsort(stable=True)],
        tuple(torch.cat(layer, 1) for layer in zip(*(o.layers for o in outputs), strict=True)),
    )


def _joined(pieces: list[KeyValues]) -> KeyValues:
    return [
        (torch.cat([keys for keys, _ in layer], 2), torch.cat([values for _, values in layer], 2))
        for layer in zip(*pieces, strict=True)
    ]
