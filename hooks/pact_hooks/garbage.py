"""Collects cycles by the clock. Python would do it by the number of new objects, and under load
those are the messages of open requests: it would search them again and again, and find nothing."""

import asyncio
import gc

PAUSE_SECONDS = 20  # each upstream call leaves a cycle in httpx, so a longer pause costs memory
FULL_EVERY = 6  # collections
MAX_NEW_OBJECTS = 1_000_000  # past this, Python still steps in


async def collect_by_the_clock() -> None:
    """Start it once everything is imported."""
    gc.freeze()  # or a full collection walks all of LiteLLM, with every request held up
    gc.set_threshold(MAX_NEW_OBJECTS)
    while True:
        for generation in [1] * (FULL_EVERY - 1) + [2]:
            await asyncio.sleep(PAUSE_SECONDS)
            gc.collect(generation)
