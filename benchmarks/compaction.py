"""Compaction alone, in this process: its cost for a turn, and how that grows with size.

python -m benchmarks.compaction
"""

import gc
import json
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mean

from benchmarks import workload
from benchmarks.report import Report
from pact_proxy import compact

SMALL, LARGE = 100_000, 1_000_000
CONVERSATIONS = 5
TURNS = 40  # enough to take in the turns at which a fold happens

Times = defaultdict[tuple[str, int], list[float]]


@contextmanager
def timed(milliseconds: list[float]) -> Iterator[None]:
    start = time.process_time()
    yield
    milliseconds.append((time.process_time() - start) * 1000)


def time_conversation(seed: int, size: int, times: Times) -> None:
    first, *later = workload.next_requests(seed, size, TURNS)
    unseen = workload.conversation(seed + 1000, size)
    compact(first, workload.TOOLS)
    gc.collect()
    gc.freeze()  # or each arm would pay to scan what the earlier ones left in the memo
    with timed(times["cold", size]):
        compact(unseen, workload.TOOLS)
    for messages in later:
        wire = json.dumps(workload.body(messages))
        with timed(times["json", size]):
            parsed = json.loads(wire)
            json.dumps(parsed)
        with timed(times["warm", size]):
            compact(parsed["messages"], parsed["tools"])


def peak_megabytes(seed: int, size: int) -> dict[str, float]:
    """Beyond the parsed request itself."""
    peaks = {}
    for state, messages in zip(
        ("cold", "warm"), workload.next_requests(seed, size, 1), strict=True
    ):
        parsed = json.loads(json.dumps(messages))
        tracemalloc.start()
        compact(parsed, workload.TOOLS)
        peaks[state] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return peaks


def main() -> None:
    times: Times = defaultdict(list)
    compact(workload.conversation(-1, 10_000), workload.TOOLS)  # loads the vocabulary
    for seed in range(CONVERSATIONS):
        time_conversation(2 * seed, SMALL, times)
        time_conversation(2 * seed + 1, LARGE, times)
    cpu = {key: mean(values) for key, values in times.items()}
    small, large = peak_megabytes(100, SMALL), peak_megabytes(101, LARGE)

    report = Report()
    report.at_most("next turn / JSON", cpu["warm", SMALL], cpu["json", SMALL], "ms of CPU", 3)
    for state in ("warm", "cold"):
        report.at_most(f"1M / 100k, {state}", cpu[state, LARGE], cpu[state, SMALL], "ms of CPU", 12)
        report.at_most(f"1M / 100k, {state}", large[state], small[state], "MB at the peak", 12)
    report.exit()


if __name__ == "__main__":
    main()
