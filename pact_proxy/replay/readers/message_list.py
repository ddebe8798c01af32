"""A finished conversation: `messages`, with optional `id`, `model`, `tools` and `caveat`."""

from collections.abc import Iterator

from pact_proxy.dialects.base import Json, string
from pact_proxy.replay.recorded import Recorded, dig, transcript

FORMAT = "a list of messages"


def accepts(record: Json) -> bool:
    """A request has no `id`, and ends before the reply."""
    messages = record.get("messages")
    if not isinstance(messages, list) or not messages:
        return False
    return "id" in record or dig(messages[-1], "role") == "assistant"


def read(record: Json) -> Iterator[Recorded]:
    recorded = transcript(record, record.get("model"), string(record.get("caveat")))
    yield recorded._replace(name=str(record.get("id") or ""))
