"""Draws batches in an order that depends only on the seed, so a resumed run sees the same ones."""

from collections import Counter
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
        window = _sorted(list(islice(examples, size * max(1, SORTING_WINDOW // size))), size)
        starts = list(range(0, len(window), size))
        rng.shuffle(starts)
        yield from (window[start : start + size] for start in starts)


def micro_batches(sizes: Sequence[int], examples: int, tokens: int) -> Iterator[slice]:
    """Runs of at most so many examples and padded tokens. A larger example goes alone."""
    start = 0
    for end in range(1, len(sizes) + 1):
        grown = sizes[start : end + 1]
        if end == len(sizes) or len(grown) > examples or len(grown) * max(grown) > tokens:
            yield slice(start, end)
            start = end


def _epochs(pool: Sequence[Any], rng: Random) -> Iterator[Any]:
    while True:
        yield from rng.sample(pool, len(pool))


def _sorted(examples: list[Any], size: int) -> list[Any]:
    """By length, within each opening that is common enough to fill a batch."""
    counts = Counter(map(_opening, examples))

    def shape(example: Any) -> tuple[str, int]:
        opening = _opening(example)
        return opening if counts[opening] >= size else "", len(repr(example))

    return sorted(examples, key=shape)


def _opening(example: Any) -> str:
    first = example[0] if isinstance(example, list) else None
    return first.content[0].text if isinstance(first, Turn) and first.content else ""
