"""Do state tokens help? Compares them with another state's tokens and with text alone."""

import math
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from hylat_bridge.adapter import TEXT_ARM, open_adapter
from hylat_bridge.decoding.decoder import Decoder
from hylat_bridge.decoding.sampling import Sampling
from hylat_bridge.errors import InputError
from hylat_bridge.model import LatentModel
from hylat_bridge.specialist.consultant import Consultant
from hylat_bridge.specialist.dapo import attempt
from hylat_bridge.specialist.recording import Item, Playback, read_recording
from hylat_bridge.specialist.rewards import answer_in, number_in, reward

BATCH = 32
GREEDY = Sampling(max_tokens=48)
Z_95 = 1.96


def compare_arms(
    model: LatentModel, adapter: Path, backbone: str | None, limit: int | None
) -> dict[str, Any]:
    """The first task's figures lead, and `tasks` has those of every task."""
    if not (adapter / TEXT_ARM).is_dir():
        raise InputError(f"{adapter} has no text-only arm to compare with: train with text_arm on")
    text_arm = open_adapter(adapter / TEXT_ARM, backbone)
    everything, vectors = read_recording(adapter)
    tasks = {}
    for task in dict.fromkeys(item.lesson.task for item in everything):
        items = [item for item in everything if item.lesson.task == task][:limit]
        # From the far side of the list, because neighbours may come from one game.
        donors = items[len(items) // 2 :] + items[: len(items) // 2]
        own = [Playback(item, vectors) for item in items]
        foreign = [
            Playback(item, vectors, donor) for item, donor in zip(items, donors, strict=True)
        ]
        replies = {
            "true": _replies(model, own, vectors, f"{task}, true"),
            "shuffled": _replies(model, foreign, vectors, f"{task}, shuffled"),
            "dropped": _replies(text_arm, own, vectors, f"{task}, text only"),
        }
        tasks[task] = _figures(items, replies)
    first = next(iter(tasks))
    return {"task": first, **tasks[first], "tasks": tasks}


def _replies(model: LatentModel, cases: list[Playback], vectors: Tensor, name: str) -> list[str]:
    width = vectors.shape[1]
    replies = [attempt(model, Consultant(case, width), case.item.lesson, GREEDY) for case in cases]
    decoder = Decoder(model)
    for start in tqdm(range(0, len(replies), BATCH), desc=name, mininterval=2):
        decoder.complete(replies[start : start + BATCH], BATCH)
    return [reply.text for reply in replies]


def _figures(items: list[Item], replies: dict[str, list[str]]) -> dict[str, Any]:
    right = {
        arm: [reward(item.lesson, text) == 1 for item, text in zip(items, texts, strict=True)]
        for arm, texts in replies.items()
    }
    figures: dict[str, Any] = {"items": len(items), **{arm: fmean(right[arm]) for arm in right}}
    for arm in ("shuffled", "dropped"):
        figures[f"over_{arm}"] = _interval(right["true"], right[arm])
    if items[0].lesson.scoring == "scale":
        expected = [number_in(item.lesson.answer) for item in items]
        figures["spearman"] = {arm: _spearman(expected, texts) for arm, texts in replies.items()}
    return figures


def _interval(ours: list[bool], theirs: list[bool]) -> list[float]:
    """95%, for the difference in accuracy. Both arms answer the same items, so it is paired."""
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    if len(differences) < 2:
        return [-1.0, 1.0]
    margin = Z_95 * stdev(differences) / math.sqrt(len(differences))
    return [fmean(differences) - margin, fmean(differences) + margin]


def _spearman(expected: list[float | None], replies: list[str]) -> float | None:
    """Over the replies that hold a number. None if one side never varies."""
    given = [number_in(answer_in(reply)) for reply in replies]
    pairs = [pair for pair in zip(expected, given, strict=True) if None not in pair]
    sides = list(zip(*pairs, strict=True))
    varies = sides and all(len(set(side)) > 1 for side in sides)
    return float(spearmanr(sides[0], sides[1]).statistic) if varies else None
