"""Finds the runs that share a task, so that no task is both trained on and held out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from scipy.cluster.hierarchy import DisjointSet

MIN_LINE = 30  # characters
MIN_SHARED = 100
MAX_WORDINGS = 4  # a line in more prompts than this is an agent's own boilerplate


def task_numbers(prompts: Sequence[str]) -> list[int]:
    """Equal for equal prompts, and for those that quote the same lines, as two agents do with one
    ticket. It errs towards joining."""
    wordings = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
    holders = defaultdict(list)
    for prompt, number in wordings.items():
        for line in {line.strip() for line in prompt.splitlines()}:
            holders[line].append(number)
    shared: dict[tuple[int, int], int] = defaultdict(int)
    for line, numbers in holders.items():
        if len(line) >= MIN_LINE and len(numbers) <= min(MAX_WORDINGS, len(wordings) - 1):
            for pair in combinations(numbers, 2):
                shared[pair] += len(line)
    tasks = DisjointSet(wordings.values())
    for pair, characters in shared.items():
        if characters >= MIN_SHARED:
            tasks.merge(*pair)
    return [min(tasks.subset(wordings[prompt])) for prompt in prompts]
