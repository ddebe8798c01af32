"""Starts the projector from the probes, so that each state token says what one of them would.

A probe reads every lesson in the time that the language model takes for a few dozen. The model
is left to learn where to look, which takes far fewer lessons than learning the task.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from tqdm import trange

from hylat_bridge.layers import unit
from hylat_bridge.model import LatentModel
from hylat_bridge.specialist.probe import Probe

BATCH = 128
LEARNING_RATE = 3e-3
# Tokens are normalised, so this changes none. The smaller it is, the faster tuning moves them.
WEIGHT = 0.04
SPARE = 0.1  # how much of their random start the units that stand for no answer keep
NOISE = 0.7


def prime(model: LatentModel, probes: Iterable[Probe], steps: int) -> bool:
    """Gives each answer a unit of the last hidden layer. False if there is none to give."""
    bridge = model.bridge
    layers = list(bridge.projector.layers)
    weight, bias = layers[-1].parameters()
    if not (usable := _usable(probes, units=weight.shape[1])):
        return False
    vectors = torch.stack(list({id(c.vector): c.vector for p in usable for c in p.cases}.values()))
    wanted = torch.cat([_amplified(p.regressions["vector"].chances(vectors)) for p in usable], 1)
    inputs = unit((vectors.to(model.device) - bridge.centre) / bridge.spread)
    _imitate(nn.Sequential(*layers[:-1]), inputs, wanted.to(model.device), steps)
    with torch.no_grad():
        answers = wanted.shape[1]
        for parameter in layers[-3].parameters():
            parameter[answers:] *= SPARE
        weight.zero_()
        bias.zero_()
        k, first = bridge.projector.k, 0
        period = min(k, len(usable))  # tasks take the tokens in turn, or share them if too few
        for number, probe in enumerate(usable):
            own = slice(number % period, k, period)
            shared, meanings = _meanings(model, probe)
            bias.view(k, -1)[own] += WEIGHT * shared
            units = slice(first, first := first + len(meanings))
            weight.view(k, model.width, -1)[own, :, units] = WEIGHT * meanings.T
    return True


def _usable(probes: Iterable[Probe], units: int) -> list[Probe]:
    """Those that fit, and choose among words: a place in the text answer has no embedding."""
    usable = []
    for probe in probes:
        choices = probe.choices.listed
        if 1 < len(choices) <= units and all(isinstance(choice, str) for choice in choices):
            usable.append(probe)
            units -= len(choices)
    return usable


def _amplified(chances: Tensor) -> Tensor:
    """A hard task's chances stay near even, and would hardly move its token."""
    spread = (chances - 1 / chances.shape[1]).square().sum(1).mean().sqrt()
    return chances / spread.clamp(min=0.2)


def _imitate(hidden: nn.Sequential, inputs: Tensor, wanted: Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(hidden.parameters(), fused=True)
    for step in trange(steps, desc="priming", mininterval=2):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        rows = torch.randint(len(inputs), (BATCH,))
        (hidden(inputs[rows])[:, : wanted.shape[1]] - wanted[rows]).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def _meanings(model: LatentModel, probe: Probe) -> tuple[Tensor, Tensor]:
    """What the embeddings of a task's answers share, and what sets each apart."""
    embeds, present = model.embed([model.template.text(str(c)) for c in probe.choices.listed])
    words = unit((embeds * present[..., None]).sum(1))
    shared = words.mean(0)
    # Noise tells apart two tasks that have the same answers, and may disagree.
    apart = unit(words - shared) + NOISE * torch.randn_like(words)
    return unit(shared) + NOISE * torch.randn_like(shared), apart - apart.mean(0)
