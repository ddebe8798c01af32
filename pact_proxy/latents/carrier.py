"""Puts latents into compacted chat messages: before a turn's record, and before a peer's."""

from collections.abc import Callable
from typing import NamedTuple

from pact_proxy.core.loop import Compaction
from pact_proxy.core.turns import Turn
from pact_proxy.dialects.base import Json, is_text
from pact_proxy.latents.client import Latent
from pact_proxy.latents.guard import PART
from pact_proxy.latents.spans import span_of
from pact_proxy.peer_note import heading, note
from pact_proxy.store.channels import Published


class Carried(NamedTuple):
    messages: list[Json]
    added_tokens: int = 0
    data: frozenset[str] = frozenset()
    fault: str = ""


def carry(
    messages: list[Json],
    turns: list[Turn],
    compaction: Compaction,
    heard: list[list[Published]],
    choose: Callable[[list[str]], tuple[dict[str, Latent], str]],
) -> Carried:
    """`messages` is the compacted request, in which each remaining reply is one message."""
    sent = [at for at, form in enumerate(compaction.forms) if not form.collapsed]
    starts = [0, *(at for at, message in enumerate(messages) if message["role"] == "assistant")]
    grammar, forms = compaction.style.grammar, compaction.forms
    spans = {at: span_of(s, forms[at], grammar) for at in sent if (s := turns[at].reply)}
    texts = []
    for at in sent:
        texts += [span.elaboration] if (span := spans.get(at)) else []
        texts += [peer.elaboration for peer in heard[at] if peer.elaboration]
    latents, fault = choose(texts) if texts else ({}, "")

    messages, added = list(messages), 0
    for at, start, end in zip(sent, starts, [*starts[1:], len(messages)], strict=True):
        span = spans.get(at)
        if span and (latent := latents.get(span.elaboration)) and latent.tokens < span.room:
            text = [{"type": "text", "text": span.text}] if span.text else []
            messages[start] = {**messages[start], "content": [_part(latent), *text]}
            added += span.added_tokens + latent.tokens
        if any(peer.elaboration in latents for peer in heard[at]):
            messages[start:end] = [_with_peers(m, heard[at], latents) for m in messages[start:end]]
            added += sum(
                latents[p.elaboration].tokens for p in heard[at] if p.elaboration in latents
            )
    return Carried(messages, added, frozenset(latent.data for latent in latents.values()), fault)


def _with_peers(message: Json, peers: list[Published], latents: dict[str, Latent]) -> Json:
    content, whole_note = message.get("content") or [], note(peers)
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    at = next((at for at, p in enumerate(parts) if is_text(p) and whole_note in p["text"]), None)
    if at is None or message["role"] == "assistant":
        return message
    text, done = parts[at]["text"], 0
    pieces: list[Json] = []
    cursor = text.rindex(whole_note)
    for peer in peers:
        line = f"\n{heading(peer)}\n"
        cursor = text.index(line, cursor) + len(line)
        if latent := latents.get(peer.elaboration):
            pieces += {"type": "text", "text": text[done : cursor - 1]}, _part(latent)
            done = cursor
    return {
        **message,
        "content": [*parts[:at], *pieces, {**parts[at], "text": text[done:]}, *parts[at + 1 :]],
    }


def _part(latent: Latent) -> Json:
    return {"type": PART, "data": latent.data}
