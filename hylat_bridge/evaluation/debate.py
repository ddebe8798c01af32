"""The paper's debate: three agents answer, read each other's messages, and answer again."""

import time
from collections import Counter
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from hylat_bridge.data.examples import DebateQuestion
from hylat_bridge.decoding.decoder import Decoder
from hylat_bridge.decoding.reply import Reply
from hylat_bridge.decoding.sampling import Sampling
from hylat_bridge.evaluation.scoring import is_right, normalise
from hylat_bridge.model import LatentModel
from hylat_bridge.protocol import RECONSIDER, Speech, committed_answer, view

AGENTS = 3
ROUNDS = 2
SAMPLING = Sampling(max_tokens=256, temperature=0.2, top_k=20, top_p=0.9)

Figures = dict[str, float]


def run_debate(
    model: LatentModel, questions: list[DebateQuestion], noise: float = 0.0
) -> dict[str, Figures]:
    """Means per question, for each source and for `all`. Questions run one at a time."""
    decoder = Decoder(model)
    groups: dict[str, list[Figures]] = {"all": []}
    for number, question in enumerate(tqdm(questions, desc="debate", mininterval=2)):
        figures = _debate_one(decoder, question, noise, seed=number)
        for group in {"all", question.source}:
            groups.setdefault(group, []).append(figures)
    return {
        group: {"questions": len(rows)} | {name: fmean(r[name] for r in rows) for name in rows[0]}
        for group, rows in groups.items()
    }


def _debate_one(decoder: Decoder, question: DebateQuestion, noise: float, seed: int) -> Figures:
    model, started = decoder.model, time.perf_counter()
    generator = torch.Generator().manual_seed(seed)
    inputs = [question.question, *[RECONSIDER] * (ROUNDS - 1)]
    spoken: list[list[Speech]] = []
    replies: list[Reply] = []
    for number in range(ROUNDS):
        latest = [
            Reply(
                model.template.render(view(agent, inputs[: number + 1], spoken)),
                replace(SAMPLING, seed=(seed * ROUNDS + number) * AGENTS + agent),
                hybrid=not model.manifest.text_only,
            )
            for agent in range(AGENTS)
        ]
        decoder.complete(latest)
        spoken.append(
            [
                [r.text] if r.latents is None else [disturb(r.latents, noise, generator), r.text]
                for r in latest
            ]
        )
        replies += latest
    answers = [committed_answer(reply.text) for reply in latest]
    votes = Counter(normalise(answer) for answer in answers if answer)
    return {
        "accuracy": fmean(is_right(answer, question.answer) for answer in answers),
        "majority": float(bool(votes) and is_right(votes.most_common(1)[0][0], question.answer)),
        "tokens": sum(reply.completion_tokens for reply in replies),
        "seconds": time.perf_counter() - started,
        "format_errors": fmean(committed_answer(reply.text) is None for reply in replies),
    }


def disturb(block: Tensor, noise: float, generator: torch.Generator) -> Tensor:
    """Adds Gaussian noise, in units of the latents' RMS, between `<bot>` and `<eot>`."""
    latents = block[1:-1]
    jitter = torch.randn(latents.shape, generator=generator).to(latents)
    return torch.cat(
        [block[:1], latents + jitter * noise * latents.square().mean().sqrt(), block[-1:]]
    )
