"""Reads inputs of several positions, each after a past of its own."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hylat_bridge.context import Context

CHUNK = 1024  # bounds the memory that attention takes on a long prompt
LAST = slice(-1, None)

# One row's context, and the hidden state and logits at its last position.
Prefilled = tuple[Context, Tensor, Tensor]


def read_alone(context: Context, embeds: Tensor) -> Prefilled:
    for chunk in torch.split(embeds[None], CHUNK, dim=1):
        output = context.feed(chunk, logits_at=LAST)
    return context, output.hidden[0, -1], output.logits[0]


def read_together(inputs: list[tuple[Context, Tensor]]) -> list[Prefilled]:
    """Padding goes on the right, so that none stands between a row's past and its input."""
    context = Context.join([context for context, _ in inputs])
    embeds = pad_sequence([embeds for _, embeds in inputs], batch_first=True)
    ends = torch.tensor([[len(each) - 1] for _, each in inputs], device=embeds.device)
    places = torch.arange(embeds.shape[1], device=embeds.device)
    output = context.feed(embeds, places <= ends, logits_at=places == ends)
    hidden = output.hidden[places == ends]
    return [(context.select([row]), hidden[row], output.logits[row]) for row in range(len(inputs))]
