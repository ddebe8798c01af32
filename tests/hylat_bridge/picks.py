"""Logs in which only a turn's reasoning says which of three things its action takes, and a tiny
backbone that can follow such reasoning as text, as a real one can."""

import json
from random import Random

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from hylat_bridge.template import Message, Template
from hylat_bridge.training.recipe import Stage
from hylat_bridge.training.run import Run, train
from tests.hylat_bridge.tiny import tiny_backbone, tiny_recipe, tiny_tokenizer

PICKS = ("cache", "router", "logger")  # one token each
SYSTEM = "Reply with exactly one bash code block."
FILLER = ("I traced it to the", "It comes from a", "My plan is to")


def reasoning(pick, rng):
    return " ".join([*rng.choices(FILLER, k=2), pick, *rng.choices(FILLER, k=2)])


def reply(pick):
    return f"Go.\n```bash\nls {pick}\n```"


def run(task, pick, rng):
    said = {"role": "assistant", "content": reply(pick)}
    ran = {"role": "user", "content": "<returncode>0</returncode>"}
    opening = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    return {"messages": [*opening, said | {"reasoning_content": reasoning(pick, rng)}, ran, said]}


def literate_backbone(folder):
    backbone = AutoModelForCausalLM.from_pretrained(tiny_backbone(folder, initializer_range=0.05))
    template, rng = Template(tiny_tokenizer()), Random(0)
    opening = template.render([Message("user", ["Bug 1."])]).ids
    filler = template.text(" ".join([*FILLER, "[]"])).ids
    tokens = {pick: template.text(f" {pick}").ids[0] for pick in PICKS}
    weights = torch.ones(backbone.config.vocab_size)
    weights[list(tokens.values())] = 10
    optimizer = torch.optim.Adam(backbone.parameters(), 4e-3, fused=True)
    for _ in range(160):
        rows, length = [], rng.randint(0, 30)
        for pick in PICKS:
            said = rng.choices(filler, k=length)
            said.insert(rng.randint(0, length), tokens[pick])
            rows.append([*opening, *said, *template.text(f"\n{reply(pick)}").ids])
        ids = torch.tensor(rows)
        logits = backbone(ids[:, :-1], logits_to_keep=18).logits
        cross_entropy(logits.transpose(1, 2), ids[:, -18:], weights).backward()
        torch.nn.utils.clip_grad_norm_(backbone.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    backbone.save_pretrained(folder)
    return folder


def trained(backbone, folder, *stages, seed=0, **settings):
    """Each stage is a batch, a number of steps and a rate."""
    rng, logs = Random(0), folder / "runs.jsonl"
    runs = [run(f"Bug {number}.", PICKS[number % 3], rng) for number in range(60)]
    logs.write_text("".join(json.dumps(each) + "\n" for each in runs))
    stages = [Stage(name="-", batch=b, steps=n, learning_rate=rate) for b, n, rate in stages]
    recipe = tiny_recipe(backbone, stages=stages, notes=0, k=2, **settings)
    train(Run(recipe, seed, logs=[logs]), folder / "adapter")
    return folder / "adapter"
