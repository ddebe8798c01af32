"""How much of what an elaboration says about its action arrives in the latents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from hylat_bridge.actions import Arm, keywords, predict
from hylat_bridge.data.examples import ActionItem
from hylat_bridge.evaluation.intervals import Values, mean_by_cluster, share_by_cluster
from hylat_bridge.model import LatentModel

ARMS = ("true", "shuffled", "dropped", "keywords", "full_text")


def action_loss(
    model: LatentModel, items: list[ActionItem], latents: list[Tensor], limit: int | None = None
) -> dict[str, Any]:
    """Each turn's action as the proxy sends it, the action after, and the first once more with no
    kept text. Losses are in nats a token, and every turn counts the same."""
    rows: dict[str, list[list[float]]] = defaultdict(list)
    for at, item in enumerate(tqdm(items[:limit], desc="actions", mininterval=2)):
        other = latents[stranger(items, latents, at)]
        for name, losses in turn_losses(model, item, latents[at], other).items():
            rows[name].append([item.task, *losses])
    tokens = sum(len(model.template.text(item.elaboration)) for item in items[:limit])
    figures: dict[str, Any] = {
        "turns": len(items[:limit]),
        "tasks": len({item.task for item in items[:limit]}),
        "tokens_per_latent": tokens / sum(map(len, latents[:limit])),  # markers count as latents
    }
    for name, table in rows.items():
        tasks, *columns = np.array(table).T
        by_arm = dict(zip(ARMS, columns, strict=True))
        figures[f"{name}_loss"] = {arm: float(column.mean()) for arm, column in by_arm.items()}
        figures[f"{name}_gain"] = gains(by_arm, tasks)
    return figures


def turn_losses(
    model: LatentModel, item: ActionItem, own: Tensor, other: Tensor
) -> dict[str, Sequence[float]]:
    """For each of the actions that are measured, a loss for each of `ARMS`."""
    arms = []
    for shown in (item, item.model_copy(update={"kept": "", "next_action": ""})):
        words = keywords(model.template, shown, len(own))
        arms += [Arm(shown, each) for each in (own, other, None, words, item.elaboration)]
    losses = [[action.loss().item() for action in arm] for arm in predict(model, arms)]
    sent, bare = losses[: len(ARMS)], losses[len(ARMS) :]
    by_action = zip(("action", "next_action"), zip(*sent, strict=True), strict=False)
    return {**dict(by_action), "bare_action": [arm[0] for arm in bare]}


def gains(loss: dict[str, Values], tasks: Values) -> dict[str, Any]:
    """Paired differences. `gap` is from the better of shuffled and dropped to the full text."""
    floor = min(loss["shuffled"], loss["dropped"], key=lambda column: column.mean())
    gap = floor - loss["full_text"]
    controls = ("shuffled", "dropped", "keywords")
    return {
        **{f"over_{c}": mean_by_cluster(loss[c] - loss["true"], tasks) for c in controls},
        "gap": mean_by_cluster(gap, tasks),
        "share_of_gap": share_by_cluster(floor - loss["true"], gap, tasks),
    }


def stranger(items: list[ActionItem], latents: list[Tensor], at: int) -> int:
    """A turn of another task, if there is one, with as many latents as can be."""

    def distance(other: int) -> tuple[bool, bool, int, int]:
        lengths = abs(len(latents[other]) - len(latents[at]))
        return other == at, items[other].task == items[at].task, lengths, (other - at) % len(items)

    return min(range(len(items)), key=distance)
