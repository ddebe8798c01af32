"""Keeps one tenant's requests from taking the proxy's memory, or all of its threads."""

from asyncio import Semaphore
from collections.abc import Mapping
from weakref import WeakValueDictionary

from pact_proxy.core.turns import Request

# A million tokens of code are about 100,000 lines, in 4 million characters.
MAX_LINES = 300_000
MAX_CHARACTERS = 20_000_000
MAX_TURNS = 5_000
MAX_ENTRIES = 20_000  # results, and parts of messages

HEAVY_BYTES = 250_000
HEAVY_AT_ONCE, LIGHT_AT_ONCE = 2, 16  # of the hook's 32 threads


def is_too_large(request: Request) -> bool:
    """For compaction, whose time and memory go by lines, and in a reply by sentences."""
    entries = sum(len(turn.entries) for turn in request.turns)
    if len(request.turns) > MAX_TURNS or entries > MAX_ENTRIES:
        return True
    replies = [turn.reply for turn in request.turns if turn.reply]
    texts = [entry.text for turn in request.turns for entry in turn.entries if not entry.width]
    texts += (call.arguments for reply in replies for call in reply.calls)
    prose = [text for reply in replies for text in (reply.text, reply.reasoning)]
    texts += prose
    characters = sum(map(len, texts))
    if characters > MAX_CHARACTERS:
        return True
    if characters + len(texts) <= MAX_LINES:  # so the usual request is not searched
        return False
    every, said = "".join(texts), "\n".join(prose)
    lines = (
        every.count("\n")
        + (every.count("\r") - every.count("\r\n") if "\r" in every else 0)
        + len(texts)
    )
    return lines + sum(said.count(f"{end} ") for end in ".!?") > MAX_LINES


class Lanes:
    """A tenant's further requests wait in its own lane, and hold no thread while they do."""

    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[tuple[str, bool], Semaphore] = WeakValueDictionary()

    def of(self, tenant: str, headers: Mapping[str, str]) -> Semaphore:
        size = headers.get("content-length", "")
        is_heavy = not size.isdigit() or int(size) > HEAVY_BYTES
        lane = Semaphore(HEAVY_AT_ONCE if is_heavy else LIGHT_AT_ONCE)
        return self._lanes.setdefault((tenant, is_heavy), lane)
