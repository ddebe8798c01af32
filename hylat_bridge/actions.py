"""Predicts a logged turn's action, with different things in place of its elaboration.

Training and evaluation share this, so every arm has the same reader and the same context.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, split
from torch.nn.functional import cross_entropy

from hylat_bridge.context import Context
from hylat_bridge.data.examples import WORD, ActionItem, to_message
from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt, split_shared_text
from hylat_bridge.template import PART_SEPARATOR, Message, Template

ACTION_TOKENS = 64  # of each action, the first


class Arm(NamedTuple):
    """One way to show a turn."""

    item: ActionItem
    carried: Tensor | str | None  # in place of the elaboration


class Predicted(NamedTuple):
    logits: Tensor
    labels: Tensor

    def loss(self) -> Tensor:
        return cross_entropy(self.logits, self.labels)


def predict(model: LatentModel, arms: Sequence[Arm]) -> list[list[Predicted]]:
    """For each arm of one turn: its action and, if the item has one, the action after."""
    prompts = [prompt_of(model.template, arm) for arm in arms]
    shared, rests = split_shared_text(prompts)
    context = Context.empty(model.backbone, 1)
    context.feed(*model.embed([shared]))
    predicted: dict[int, list[Predicted]] = {}
    for batch in _alike([len(rest) for rest in rests]):
        scored = model.score(context.select([0] * len(batch)), [rests[at] for at in batch])
        sizes = [sum(rests[at].learned) for at in batch]
        rows = zip(batch, split(scored.logits, sizes), split(scored.labels, sizes), strict=True)
        for at, logits, labels in rows:
            action, following = (len(a) for a in _actions(model.template, arms[at].item))
            parts = [slice(action), slice(-following, None)] if following else [slice(action)]
            predicted[at] = [Predicted(logits[part], labels[part]) for part in parts]
    return [predicted[at] for at in range(len(arms))]


def prompt_of(template: Template, arm: Arm) -> Prompt:
    item, carried = arm
    said = Prompt()
    if isinstance(carried, Tensor):
        said = Prompt.of_latents(carried) + template.text(PART_SEPARATOR)
    elif carried:
        said = template.text(carried) + template.text(PART_SEPARATOR)
    action, following = _actions(template, item)
    said += template.text(item.kept) + action
    history = [to_message(turn, str) for turn in item.history]
    if not (item.output and following):
        return template.render(history) + said
    turn = [Message("assistant", [said]), to_message(item.output, str)]
    return template.render(history + turn) + following


def keywords(template: Template, item: ActionItem, tokens: int) -> str:
    """The rarest words that the kept text lacks, in their own order, within `tokens`."""
    known, chosen = set(WORD.findall(item.kept)), set()
    for word in item.words:
        if word not in known and (size := len(template.text(f" {word}"))) <= tokens:
            chosen.add(word)
            tokens -= size
    in_order = dict.fromkeys(WORD.findall(item.elaboration))
    return "".join(f" {word}" for word in in_order if word in chosen)


def is_sent(model: LatentModel, item: ActionItem) -> bool:
    """Whether the proxy would send this turn's latents, and the model can read all of its text."""
    tokens = len(model.template.text(item.elaboration))
    return (
        tokens <= model.span_limit
        and model.latents_for(tokens) + 2 < item.room
        and len(prompt_of(model.template, Arm(item, item.elaboration))) <= model.window
    )


def _actions(template: Template, item: ActionItem) -> list[Prompt]:
    texts = (item.action, item.next_action if item.output else "")
    return [Prompt.of_tokens(list(template.text(t).ids[:ACTION_TOKENS]), True) for t in texts]


def _alike(lengths: list[int]) -> list[list[int]]:
    """Batches in which no row is much shorter than the longest."""
    batches: list[list[int]] = []
    for at in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        if batches and lengths[batches[-1][0]] <= lengths[at] + 48:
            batches[-1].append(at)
        else:
            batches.append([at])
    return batches
