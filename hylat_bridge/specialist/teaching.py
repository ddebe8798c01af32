"""Supervised losses: the model learns to call the specialist and to answer from its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random

import torch
from torch import Tensor

from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt
from hylat_bridge.specialist import markup
from hylat_bridge.specialist.consultant import Consultant
from hylat_bridge.specialist.lessons import Lesson, grouped
from hylat_bridge.specialist.probe import Probe, case_of
from hylat_bridge.template import Message
from hylat_bridge.training.objectives import Losses


@dataclass(frozen=True)
class Sitting:
    """The lessons on one situation as one conversation, so that one result serves them all."""

    lessons: list[Lesson]
    with_tokens: bool


@dataclass(frozen=True)
class SoftTargets:
    """One number says little about a noisy scale. A probe's chances sum up all the lessons."""

    probes: Mapping[str, Probe]
    share: float


def sittings(situations: list[list[Lesson]], rng: Random, text_alone: float) -> list[Sitting]:
    return [Sitting(rng.sample(each, len(each)), rng.random() >= text_alone) for each in situations]


def rounds(lessons: Sequence[Lesson]) -> list[list[Lesson]]:
    """Each holds one lesson of every task. Beside other tasks, stage 1's count as one.

    With few steps, a batch of one task alone undoes what the last batch taught.
    """
    groups = grouped((each for each in lessons if not each.grounding), "task")
    grounding = [each for each in lessons if each.grounding]
    groups += [grounding] if groups and grounding else grouped(grounding, "task")
    rng = Random(0)
    drawn = zip(*(cycle(rng.sample(group, len(group))) for group in groups), strict=True)
    return list(map(list, islice(drawn, max(map(len, groups), default=0))))


def one_by_one(batch: list[list[Lesson]], rng: Random, text_alone: float) -> list[Sitting]:
    return sittings([[lesson] for each in batch for lesson in each], rng, text_alone)


def lesson_losses(
    model: LatentModel,
    consultant: Consultant,
    batch: list[Sitting],
    soft: SoftTargets | None = None,
) -> Losses:
    prompts = [transcript(model, consultant, sitting) for sitting in batch]
    scored = model.score(*model.begin(prompts))
    surprise = -scored.logits.log_softmax(1)
    losses = surprise.gather(1, scored.labels[:, None]).sum()
    if soft:
        rows = torch.split(torch.arange(len(surprise)), [sum(each.learned) for each in prompts])
        for sitting, own in zip(batch, rows, strict=True):
            for place, tokens, chances in _softened(model, consultant, sitting, soft.probes):
                row = surprise[own[place]]
                hard = row[scored.labels[own[place]]]
                losses = losses + soft.share * ((row[tokens] * chances.to(row)).sum() - hard)
    return {"answer": losses / len(surprise)}


def _softened(
    model: LatentModel, consultant: Consultant, sitting: Sitting, probes: Mapping[str, Probe]
) -> list[tuple[int, list[int], Tensor]]:
    """For each answer on a scale: its place among the learned tokens, and how it may begin."""
    found = []
    for count, lesson in enumerate(sitting.lessons, 1):
        probe = probes.get(lesson.task)
        if probe and probe.choices.is_scale and (case := case_of(consultant, lesson)):
            so_far = transcript(model, consultant, Sitting(sitting.lessons[:count], False))
            place = sum(so_far.learned) - len(model.template.reply(lesson.answer))
            tokens = [model.template.text(str(choice)).ids[0] for choice in probe.choices.listed]
            # Each arm's teacher reads what that arm reads.
            has_vector = sitting.with_tokens and not model.manifest.text_only
            found.append((place, tokens, probe.chances([case], "both" if has_vector else "text")))
    return found


def transcript(model: LatentModel, consultant: Consultant, sitting: Sitting) -> Prompt:
    template = model.template
    current = consultant.current_state([sitting.lessons[0].situation])
    messages: list[Message] = []
    asked: set[str] = set()
    for lesson in sitting.lessons:
        reply = Prompt()
        if lesson.consult is not None and lesson.consult not in asked:
            asked.add(lesson.consult)
            reply += template.text(markup.call(lesson.consult), learned=True)
            consultation = consultant.ask(current, lesson.consult)
            reply += markup.result(model, consultation, sitting.with_tokens)
        reply += template.text(lesson.answer, learned=True)
        messages.append(Message("user", [lesson.question if messages else lesson.opening]))
        messages.append(Message("assistant", [reply]))
    ending = Prompt.of_tokens([template.end_of_turn], learned=True)
    return template.render(messages[:-1]) + reply + ending
