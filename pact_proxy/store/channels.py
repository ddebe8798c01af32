"""Shared history: the records that agents of one tenant publish, and who has heard which.

A request that is sent again gets another sample of its reply. Peers are given the newest sample,
and any that its author has gone on from.
"""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

from pact_proxy.core.turns import fingerprint
from pact_proxy.store.base import Change, Put, Remove, Store, weight_of
from pact_proxy.store.conversations import deleted_at
from pact_proxy.store.runs import Place
from pact_proxy.store.schema import (
    CHANNEL,
    HEARD,
    PUBLISHED,
    READ,
    SAMPLES,
    Published,
    Sample,
    decode,
    decode_all,
    encode,
)

MAX_RECORDS = 5000  # in a channel; past that the oldest leave
MAX_PER_TURN = 100  # the rest arrive with the next turn


class Answered(NamedTuple):
    """Names for a request, its newest turn and the words of its reply."""

    request: str
    turn: str
    words: str
    began: float


class Channel:
    def __init__(self, store: Store, tenant: str, name: str, ttl: float) -> None:
        self._store, self._ttl = store, ttl
        self._table = CHANNEL(fingerprint(tenant, name))
        self._samples = SAMPLES(fingerprint(tenant, name))

    def publish(self, place: Place, answered: Answered, message: Published) -> None:
        """An empty record without latents only withdraws earlier samples."""
        conversation = place.conversation
        if self._was_deleted(conversation, answered.began):
            return
        slot = f"{_speaker(message.agent)}.{fingerprint(place.root, answered.request)}"
        id = decode(str, self._store.read(self._samples, [slot]).get(slot)) or slot
        standing = self.records([id]).get(id)
        is_repeat = standing and standing.record == message.record and not self._keeper(id)
        id = id if is_repeat else f"{slot}.{secrets.token_hex(4)}"
        answer = Sample(answered.turn, id, conversation)
        self._store.apply(
            [
                self._ownership(conversation, id),  # first, so that a deletion can always find it
                Put(self._samples, {slot: encode(id)}, self._ttl),
                Put(HEARD(place.root), {f"answer:{answered.words}": encode(answer)}, self._ttl),
            ]
        )
        if (message.record or message.written) and not is_repeat:
            self._append(conversation, id, message)
            if self._was_deleted(conversation, answered.began):
                self._store.apply([Remove(self._table, [id]), Remove(PUBLISHED(conversation))])
                self._store.erase_removed()

    def records(self, ids: list[str] | None = None) -> dict[str, Published]:
        fields = self._store.read(self._table, ids)
        fields.pop("count", None)
        return dict(sorted(decode_all(Published, fields).items(), key=lambda item: item[1].order))

    def hear(self, place: Place, agent: str, turns: list[str], words: str) -> list[list[Published]]:
        """The records that arrive with each of the named turns. Only the newest turn can take
        new ones, and its choice is stored before it is sent, so that it never changes. `words`
        names that turn's reply."""
        choices = decode_all(list[str], self._store.read(HEARD(place.root), turns))
        news = []
        if turns[-1] not in choices:
            news = choices[turns[-1]] = self._choose(place, agent, turns, words)
        ids = [id for ids in choices.values() for id in ids]
        if read := dict.fromkeys(ids if place.earlier else news, b"1"):
            self._store.apply([Put(READ(place.conversation), read, self._ttl)])
        records = self.records(ids)
        return [[records[id] for id in choices.get(turn, ()) if id in records] for turn in turns]

    def _choose(self, place: Place, agent: str, turns: list[str], words: str) -> list[str]:
        table = HEARD(place.root)
        fields = self._store.read(table)
        answer = decode(Sample, fields.get(f"answer:{words}"))
        # The agent may have dropped turns, so each names the one that came before it.
        previous = next((turn for turn in reversed(turns) if turn in fields), None)
        if answer and (not previous or previous in _line_from(answer.turn, fields)):
            previous = answer.turn
            self._keep(answer, place.conversation)
        previous = previous or decode(str, fields.get("latest"))
        past = {*turns, *_line_from(previous, fields)}
        heard = {id for turn in past for id in decode(list[str], fields.get(turn)) or ()}
        unheard = self._store.field_names(self._table) - heard
        news = self._standing([id for id in unheard if not id.startswith(_speaker(agent))])
        chosen = list(self.records(news))[:MAX_PER_TURN]
        claim = {turns[-1]: encode(chosen), f"before:{turns[-1]}": encode(previous or "")}
        chosen = decode(list[str], self._store.claim(Put(table, claim, self._ttl))[turns[-1]]) or []
        self._store.apply([Put(table, {"latest": encode(turns[-1])}, self._ttl)])
        return chosen

    def _keep(self, answer: Sample, conversation: str) -> None:
        """The agent went on from this sample. That shows whose it is, too."""
        id, keeper = answer.record, encode(fingerprint(conversation))
        claim = Put(self._samples, {f"kept:{id}": keeper}, self._ttl)
        if self._store.claim(claim) == claim.fields:
            changes: list[Change] = [Put(self._samples, {_slot(id): encode(id)}, self._ttl)]
            if conversation != answer.conversation:
                changes.append(self._ownership(conversation, id))
                changes.append(Remove(PUBLISHED(answer.conversation), [id]))
            self._store.apply(changes)

    def _keeper(self, id: str) -> bytes | None:
        return self._store.read(self._samples, [f"kept:{id}"]).get(f"kept:{id}")

    def _standing(self, ids: list[str]) -> list[str]:
        samples = self._store.read(self._samples, _sample_fields(ids))
        newest = {id: decode(str, samples.get(_slot(id))) or id for id in ids}
        return [id for id in ids if newest[id] == id or f"kept:{id}" in samples]

    def _append(self, conversation: str, id: str, message: Published) -> None:
        order = self._store.increment(self._table, "count", self._ttl)
        fields = {id: encode(message._replace(order=order))}
        weight = weight_of(conversation, self._store.footprint(self._table, fields))
        self._store.apply([Put(self._table, fields, self._ttl), weight])
        if order > MAX_RECORDS and order % 100 == 0:
            old = [id for id, each in self.records().items() if each.order <= order - MAX_RECORDS]
            self._store.apply(
                [Remove(self._table, old), Remove(self._samples, _sample_fields(old))]
            )

    def _ownership(self, conversation: str, id: str) -> Put:
        return Put(PUBLISHED(conversation), {id: encode(self._table)}, self._ttl)

    def _was_deleted(self, conversation: str, since: float) -> bool:
        return deleted_at(self._store, [conversation])[conversation] >= since


def heard_by(store: Store, author: str, conversations: list[str]) -> list[str]:
    """Those that were sent a record of the author's, which is then part of their stored text."""
    published = store.field_names(PUBLISHED(author))
    read = store.field_names_of([READ(id) for id in conversations] if published else [])
    return [id for id, records in zip(conversations, read, strict=False) if records & published]


def _line_from(turn: str | None, fields: dict[str, bytes]) -> Iterator[str]:
    seen = set()
    while turn and turn not in seen:
        yield turn
        seen.add(turn)
        turn = decode(str, fields.get(f"before:{turn}"))


def _sample_fields(ids: list[str]) -> list[str]:
    return [field for id in ids for field in (_slot(id), f"kept:{id}")]


def _slot(id: str) -> str:
    """What all samples of one request share."""
    return ".".join(id.split(".")[:2])


def _speaker(agent: str) -> str:
    return fingerprint(agent)[:12]
