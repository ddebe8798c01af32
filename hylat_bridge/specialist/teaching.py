"""Supervised losses: the model learns to call the specialist and to answer from its result."""

from dataclasses import dataclass
from random import Random

from torch.nn.functional import cross_entropy

from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt
from hylat_bridge.specialist import markup
from hylat_bridge.specialist.consultant import Consultant
from hylat_bridge.specialist.lessons import Lesson
from hylat_bridge.template import Message
from hylat_bridge.training.objectives import Losses


@dataclass(frozen=True)
class Sitting:
    """The lessons on one situation as one conversation, so that one result serves them all."""

    lessons: list[Lesson]
    with_tokens: bool


def sittings(situations: list[list[Lesson]], rng: Random, text_alone: float) -> list[Sitting]:
    return [Sitting(rng.sample(each, len(each)), rng.random() >= text_alone) for each in situations]


def lesson_losses(model: LatentModel, consultant: Consultant, batch: list[Sitting]) -> Losses:
    prompts = [transcript(model, consultant, sitting) for sitting in batch]
    scored = model.score(*model.begin(prompts))
    return {"answer": cross_entropy(scored.logits, scored.labels)}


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
