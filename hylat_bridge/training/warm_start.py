"""Fits the latent head by least squares, so that latents start as the elaboration's first words.

Gradient descent is slow to find a code that a reader can follow. The backbone can already read
words, so a short run starts from those. Fit a model that has learned the task as text: otherwise
its states move as it learns, and the fit is lost within a few steps.
"""

import torch
from torch import Tensor

from hylat_bridge.data.examples import Move
from hylat_bridge.errors import InputError
from hylat_bridge.layers import unit
from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt
from hylat_bridge.template import PART_SEPARATOR, Message

BATCH = 16
RIDGE = 0.03
# The head's output is normalised, so larger weights only make each step of the optimiser gentler.
GAIN = 30.0


@torch.no_grad()
def warm_start(model: LatentModel, moves: list[Move]) -> None:
    if not moves:
        raise InputError("warm_start needs solo examples: give --qa")
    head = model.head
    # A random `<bot>` would keep the backbone from going on as it does in text.
    head.bot.copy_(model.lookup(model.template.text(PART_SEPARATOR).ids)[-1])
    head.eot.copy_(head.bot)
    pairs = [_read(model, moves[start : start + BATCH]) for start in range(0, len(moves), BATCH)]
    states, words = (unit(torch.cat(each)) for each in zip(*pairs, strict=True))
    identity = torch.eye(model.width, device=model.device)
    fit = torch.linalg.solve(states.T @ states + RIDGE * len(states) * identity, states.T @ words)
    head.feedback.weight.copy_(GAIN * fit.T - identity)  # the head adds the state back


def _read(model: LatentModel, moves: list[Move]) -> tuple[Tensor, Tensor]:
    """The hidden state before each of the first k words, and that word's embedding."""
    template, bot = model.template, Prompt.of_latents(model.head.bot[None])
    openings = [list(template.text(move.elaboration).ids[: model.k]) for move in moves]
    context, rests = model.begin([template.render([Message("user", [m.input])]) for m in moves])
    prompts = [r + bot + Prompt.of_tokens(ids) for r, ids in zip(rests, openings, strict=True)]
    hidden = context.feed(*model.embed(prompts)).hidden
    states = [row[-len(ids) - 1 : -1] for row, ids in zip(hidden, openings, strict=True)]
    return torch.cat(states), model.lookup([token for ids in openings for token in ids])
