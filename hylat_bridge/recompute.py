"""Reads a long batch in chunks whose activations are recomputed for the backward pass.

The backbone's own gradient checkpointing drops the KV cache, which corrupts the latents. Here a
chunk is a pure function from the keys and values before it to its own, which alone are kept.
"""

from collections.abc import Sequence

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

    def read(chunk: slice, count: int, inputs: Tensor, *earlier: Tensor) -> tuple[Tensor, ...]:
        start = before + chunk.start
        fresh = Context(context.backbone, _joined(earlier, count), mask[:, :start])
        output = fresh.feed(inputs, present[:, chunk], wanted[:, chunk], layers)
        # Copies, since a view would hold on to all that came before.
        own = [states[:, :, start:].clone() for layer in fresh.past for states in layer]
        return output.logits, torch.stack([output.hidden, *output.layers]), *own

    mask, size = torch.cat([context.mask, present], 1), max(1, budget // CHUNKS_IN_BUDGET // rows)
    chunks = [slice(start, start + size) for start in range(0, length, size)]
    kept = [states for layer in context.past for states in layer] if before else []
    count, logits, hidden = len(kept), [], []
    for chunk in chunks:
        # Only the reentrant kind saves memory on a CPU: the other's graph fragments the heap.
        # It is run again only if one of its inputs wants a gradient.
        inputs = embeds[:, chunk].clone().requires_grad_()
        scores, states, *own = checkpoint(read, chunk, count, inputs, *kept, use_reentrant=True)
        logits.append(scores)
        hidden.append(states)
        kept, count = kept + own, len(own)
    context.cache, context.mask = Context(context.backbone, _joined(kept, count), mask).cache, mask
    # Logits are due row after row, and came chunk after chunk.
    row_of_each = torch.cat([wanted[:, chunk].nonzero()[:, 0] for chunk in chunks])
    last, *each_layer = torch.cat(hidden, 2)
    return Output(last, torch.cat(logits)[row_of_each.argsort(stable=True)], tuple(each_layer))


def _joined(kept: Sequence[Tensor], count: int) -> KeyValues:
    """`kept` has `count` tensors for each chunk: the keys and the values, layer by layer."""
    whole = [torch.cat(list(kept[at::count]), 2) for at in range(count)]
    return list(zip(whole[::2], whole[1::2], strict=True))
