"""The sidecar over HTTP, against `transformers`' own `generate` on the same weights.

Usage: python -m benchmarks.sidecar ADAPTER
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx
import torch

from hylat_bridge.serving.service import open_service
from hylat_bridge.template import Message
from tests.hylat_bridge.tiny import Sidecar

ROUNDS = 5
MAX_TOKENS = 64
TOPICS = "rivers compilers bees volcanoes chess bridges comets bread".split()  # noqa: SIM905
PROMPTS = [f"Write a long essay about {topic}, in five paragraphs." for topic in TOPICS]


def served(http: httpx.Client, prompt: str) -> int:
    """A new salt each time, so that the KV cache gives the sidecar no head start."""
    body = {"messages": [{"role": "user", "content": prompt}], "cache_salt": uuid4().hex}
    body |= {"temperature": 0, "max_tokens": MAX_TOKENS}
    answer = http.post("/v1/chat/completions", json=body).raise_for_status().json()
    return int(answer["usage"]["completion_tokens"])


def tokens_per_second(work: Callable[[], int]) -> float:
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", type=Path)
    adapter = parser.parse_args().adapter.resolve()
    torch.set_num_threads(1)  # as the sidecar is started
    model = open_service(adapter).model

    def generated(prompt: str) -> int:
        rendered = model.template.render([Message("user", [prompt])])
        ids = torch.tensor([rendered.ids], device=model.device)
        output = model.backbone.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=MAX_TOKENS, do_sample=False
        )
        return int(output.shape[1] - ids.shape[1])

    with (
        TemporaryDirectory() as folder,
        Sidecar(adapter, Path(folder)) as sidecar,
        ThreadPoolExecutor(len(PROMPTS)) as pool,
    ):
        http = sidecar.client()
        arms: list[Callable[[], int]] = [
            lambda: generated(PROMPTS[0]),
            lambda: served(http, PROMPTS[0]),
            lambda: sum(pool.map(lambda prompt: served(http, prompt), PROMPTS)),
        ]
        _warm_up, *rounds = ([tokens_per_second(arm) for arm in arms] for _ in range(ROUNDS + 1))
    print(f"generate on {model.device}: {median(each[0] for each in rounds):.1f} tokens a second")
    print(f"one request:   {median(one / base for base, one, _ in rounds):.2f}x (target 0.9x)")
    print(f"eight at once: {median(many / base for base, _, many in rounds):.2f}x (target 2x)")


if __name__ == "__main__":
    main()
