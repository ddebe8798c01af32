"""Trains on logs whose reasoning alone tells the action."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from hylat_bridge.actions import Arm, keywords, prompt_of
from hylat_bridge.adapter import open_adapter
from hylat_bridge.cli import main
from hylat_bridge.data.examples import ACTIONS, ActionItem
from hylat_bridge.data.files import read_rows
from hylat_bridge.errors import InputError
from hylat_bridge.evaluation.action_loss import gains
from hylat_bridge.evaluation.intervals import ratio_by_cluster
from hylat_bridge.prompt import LATENT
from hylat_bridge.training.recipe import Stage
from hylat_bridge.training.run import Run, train
from tests.hylat_bridge import picks
from tests.hylat_bridge.tiny import tiny_recipe

ARMS = ["true", "shuffled", "dropped", "keywords", "full_text"]


@pytest.fixture(scope="module")
def pooled(adapter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    stages = [
        Stage(name="salience", steps=10, learning_rate=1e-2, batch={"salience": 4}),
        Stage(name="action", steps=2, learning_rate=2e-2, batch={"action": 2}),
    ]
    pooling = {"tokens_per_latent": 4, "max_latents": 20}
    settings = {"notes": 0, "k": 2, "lora_rank": 16, "lora_alpha": 16, "pooling": pooling}
    recipe = tiny_recipe(adapter.parent / "backbone", stages=stages, **settings)
    train(Run(recipe, logs=[picks.write_logs(folder / "runs.jsonl")]), folder / "adapter")
    return folder / "adapter"


@pytest.fixture(scope="module")
def pooler(pooled):
    return open_adapter(pooled, dtype=torch.float32)


def test_eval_gives_every_arm_for_the_action_and_the_one_after(pooled):
    result = CliRunner().invoke(main, ["eval", "--adapter", str(pooled), "--json", "--limit", "4"])

    figures = json.loads(result.stdout)
    assert list(figures["action_loss"]) == list(figures["next_action_loss"]) == ARMS
    assert figures["tokens_per_latent"] > 2


def test_a_longer_text_takes_more_latents_up_to_the_limit(pooled, pooler):
    spans = [pooler.span(" cache" * tokens) for tokens in (0, 1, 5, 40, 41, 900)]

    blocks = pooler.encode_all(spans)

    assert [len(block) - 2 for block in blocks] == [1, 1, 2, 10, 11, 20]
    assert all(block.isfinite().all() for block in blocks)
    assert json.loads((pooled / "adapter.json").read_text())["format_version"] == 2


def test_the_arms_differ_only_in_what_stands_for_the_elaboration(pooled, pooler):
    item, template = read_rows(pooled / ACTIONS, ActionItem)[0], pooler.template
    (block,) = pooler.encode([pooler.span(item.elaboration)])
    words = keywords(template, item, len(block))

    true, dropped, worded = (prompt_of(template, Arm(item, c)).ids for c in (block, None, words))

    start = true.index(LATENT)
    assert true[:start] + true[start + len(block) + 1 :] == dropped
    assert worded[:start] + worded[start + len(template.text(words)) + 1 :] == dropped
    assert len(true) - 2 <= len(worded) <= len(true)
    assert any(pick in words and pick in item.action for pick in picks.PICKS)


def test_latents_of_varying_length_are_not_translated(adapter, pooled, tmp_path):
    run = Run(tiny_recipe(None, {"translate": 2}), start=adapter, sender=pooled)

    for each in (run, replace(run, start=pooled, sender=adapter)):
        with pytest.raises(InputError, match="neither adapter may use pooling"):
            train(each, tmp_path)


def test_turns_of_one_task_do_not_narrow_the_interval():
    values, tasks = np.array([1.0, 2.0, 3.0, 6.0]), np.arange(4.0)

    once = ratio_by_cluster(values, np.ones(4), tasks)
    copied = ratio_by_cluster(values.repeat(50), np.ones(200), tasks.repeat(50))

    assert once["interval"] == pytest.approx([-0.437, 6.437], abs=1e-3)  # Student's, for 4 values
    assert copied["interval"] == pytest.approx(once["interval"])
    assert ratio_by_cluster(values, np.ones(4), np.zeros(4)) == {"mean": 3.0, "interval": None}


@pytest.mark.parametrize(
    ("losses", "share"),
    [((2.5, 3, 9, 2, 1), 0.25), ((2.5, 9, 3, 2, 1), 0.25), ((2.5, 3, 3, 2, 4), None)],
)
def test_the_share_is_measured_from_the_better_control(losses, share):
    columns = {arm: np.full(3, loss) for arm, loss in zip(ARMS, losses, strict=True)}

    assert gains(columns, np.arange(3.0))["share_of_gap"]["mean"] == share
