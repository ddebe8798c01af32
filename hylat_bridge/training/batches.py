"""Draws batches in an order that depends only on the seed, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

from hylat_bridge.data.examples import Turn

SORTING_WINDOW = 256


def batches(pool: Sequence[Any], size: int, seed: str) -> Iterator[list[Any]]:
    """Endless. Examples of one batch are alike in opening and length, which saves padding."""
    rng = Random(seed)
    examples = _epochs(pool, rng)
    while True:
        window = sorted(islice(examples, size * max(1, SORTING_WINDOW // size)), key=_shape)
        starts = list(range(0, len(window), size))
        rng.shuffle(starts)
        yield from (window[start : start + size] for start in starts)


def _epochs(pool: Sequence[Any], rng: Random) -> Iterator[Any]:
    while True:
        yield from rng.sample(pool, len(pool))


def _shape(example: Any) -> tuple[str, int]:
    first = example[0] if isinstance(example, list) else None
    system = first.content[0].text if isinstance(first, Turn) and first.role == "system" else ""
    return system, len(repr(example))
