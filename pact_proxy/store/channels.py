"""Shared history: the records that agents of one tenant publish, and who has heard which."""

from typing import NamedTuple

from pact_proxy.fingerprints import fingerprint
from pact_proxy.store.base import Put, Remove
from pact_proxy.store.codec import decode, decode_all, encode
from pact_proxy.store.guard import Store

MAX_RECORDS = 5000  # in a channel; past that the oldest leave
MAX_PER_TURN = 100  # the rest arrive with the next turn


class Published(NamedTuple):
    order: int
    agent: str
    record: str
    elaboration: str = ""  # only under `hylat`, and it reaches peers only as latents


class Channel:
    def __init__(self, store: Store, tenant: str, name: str, ttl: float) -> None:
        self._store, self._ttl = store, ttl
        self._table = f"channel:{fingerprint(tenant, name)}"

    def publish(self, conversation: str, request: str, message: Published) -> None:
        """`request` names the request that was answered, so that a retry adds nothing."""
        id = f"{_speaker(message.agent)}.{fingerprint(conversation, request)}"
        order = self._store.increment(self._table, "count", self._ttl)
        owner = Put(f"published:{conversation}", {id: encode(self._table)}, self._ttl)
        self._store.apply([owner])  # first, so that a deletion can always find the record
        self._store.claim(Put(self._table, {id: encode(message._replace(order=order))}, self._ttl))
        if order > MAX_RECORDS and order % 100 == 0:
            old = [id for id, each in self.records().items() if each.order <= order - MAX_RECORDS]
            self._store.apply([Remove(self._table, old)])

    def records(self, ids: list[str] | None = None) -> dict[str, Published]:
        fields = self._store.read(self._table, ids)
        fields.pop("count", None)
        return dict(sorted(decode_all(Published, fields).items(), key=lambda item: item[1].order))

    def hear(self, conversation: str, agent: str, turns: list[str]) -> list[list[Published]]:
        """The records that arrive with each of the named turns. Only the newest turn can take
        new ones, and its choice is stored before it is sent, so that it never changes."""
        table = f"heard:{conversation}"
        choices = decode_all(list[str], self._store.read(table, turns))
        if turns[-1] not in choices:
            heard = {id for ids in choices.values() for id in ids}
            unheard = self._store.field_names(self._table) - heard
            news = self.records([id for id in unheard if not id.startswith(_speaker(agent))])
            claim = Put(table, {turns[-1]: encode(list(news)[-MAX_PER_TURN:])}, self._ttl)
            choices[turns[-1]] = decode(list[str], self._store.claim(claim)[turns[-1]]) or []
        records = self.records([id for ids in choices.values() for id in ids])
        return [[records[id] for id in choices.get(turn, ()) if id in records] for turn in turns]


def _speaker(agent: str) -> str:
    return fingerprint(agent)[:12]
