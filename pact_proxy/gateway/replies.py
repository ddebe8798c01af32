"""What follows from a model's reply before the client has it: compliance is counted, its latents
are kept, and a record is published."""

from contextlib import suppress
from typing import Any

from pact_proxy.core.record import Parts, spoken_parts
from pact_proxy.core.turns import Reply
from pact_proxy.gateway import book
from pact_proxy.gateway.request import Written
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.latents.client import SidecarFault
from pact_proxy.models import tokens
from pact_proxy.store.base import StoreDown
from pact_proxy.telemetry import metrics


async def take(runtime: Runtime, request: Written, reply: Reply, reply_id: object) -> None:
    """In a channel it waits for the store, so that a peer who is called next hears this record."""
    if runtime.recorder and request.place and request.place.twin_at:
        runtime.recorder.note_reply(request.receipt, reply)
    parts = parts_of(request, reply)
    if request.is_asked and (reply.calls or parts.action or parts.block or request.member):
        book.asked_for_block(runtime, request.receipt, tokens.count(parts.block))
    if request.member or request.latents.writer:
        await runtime.off_loop(_share, request, reply, str(reply_id))


def with_own_text(summary: Any, request: Written) -> Any:
    """`/responses/compact` hands back some of the items that it was sent, and they become the
    client's history. Our notes and pointers must not outlive their place in them."""
    originals: dict[str, str] = {}
    if compaction := request.compaction:
        for turn, form in zip(compaction.turns, compaction.forms, strict=True):
            originals |= {text: turn.entries[at].text or text for at, text in form.entries}
    return _replaced(summary, originals)


def _replaced(value: Any, originals: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(inner, originals) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, originals) for inner in value]
    return originals.get(value, value) if isinstance(value, str) else value


def _share(request: Written, reply: Reply, reply_id: str) -> None:
    """Whatever fails here, the reply goes on, and later turns go without its latents or record."""
    turns, written = request.reading.request.turns, None
    if writer := request.latents.writer:
        try:
            written = writer.collect(turns, reply, reply_id)
        except (SidecarFault, StoreDown):
            metrics.SKIPPED.labels(request.policy.name, "latents-lost").inc()
    if request.member and request.compaction and request.is_asked:
        grammar = request.compaction.style.grammar
        with suppress(StoreDown):
            request.member.publish(turns, reply, grammar, bool(request.policy.hylat), written)


def parts_of(request: Written, reply: Reply) -> Parts:
    return spoken_parts(reply, request.compaction.style.grammar if request.compaction else None)
