"""Latents that the model wrote in place of an elaboration. No client sees them, so they are kept
under names that the reply will have when it comes back in the agent's history."""

from collections.abc import Sequence

from pact_proxy.core.turns import (
    Reply,
    Turn,
    fingerprint,
    turn_fingerprint,
    turn_names,
    words_fingerprint,
)
from pact_proxy.store.base import Put, Remove, Store, weight_of
from pact_proxy.store.conversations import deleted_at
from pact_proxy.store.runs import Place
from pact_proxy.store.schema import LATENTS, Latent, Written, decode, decode_all, encode

_NONE = encode(None)


def claim(
    store: Store, conversation: str, fields: dict[str, bytes], ttl: float
) -> dict[str, bytes]:
    """The first writer wins. Returns what stands."""
    table = LATENTS(conversation)
    standing = store.claim(Put(table, fields, ttl))
    if size := store.footprint(table, fields):
        store.apply([weight_of(conversation, size)])
    return standing


class Writings:
    """One conversation's. Its id derives from the tenant, so no other can reach them."""

    def __init__(self, store: Store, place: Place, ttl: float) -> None:
        self._store, self._place, self._ttl = store, place, ttl

    def keep(
        self, turns: list[Turn], reply: Reply, adapter: str, latent: Latent, began: float
    ) -> Written | None:
        """`reply` answers `turns`. None if the conversation has been deleted since `began`."""
        conversation = self._place.conversation
        written = Written(conversation, fingerprint(latent.data))
        fields = dict.fromkeys(_names([*turns, Turn(reply, ())])[-1][:-1], encode(written))
        fields[f"{adapter}:{written.name}"] = encode(latent)
        claim(self._store, conversation, fields, self._ttl)
        if deleted_at(self._store, [conversation])[conversation] < began:
            return written
        self._store.apply([Remove(LATENTS(conversation), list(fields))])
        self._store.erase_removed()
        return None

    def find(self, turns: list[Turn]) -> dict[int, Written]:
        """By turn. What is found for a turn, even nothing, is stored and never changes."""
        names, conversation = _names(turns), self._place.conversation
        wanted = [name for each in names for name in each]
        # Even for an opening: with the store down, the model must not be asked to write any.
        known = self._store.read(LATENTS(conversation), wanted or ["wrote."])
        # A run that parts from its twin only now has had its replies filed with the twin's.
        inherited: dict[str, bytes] = {}
        for twin in sorted({place.conversation for place in self._place.earlier} - {conversation}):
            inherited |= self._store.read(LATENTS(twin), wanted)
        claims: dict[str, bytes] = {}
        for each in names:
            found = _first(each, known) or _first(each, inherited) or _NONE
            claims |= {name: found for name in each if name not in known}
        known |= claim(self._store, conversation, claims, self._ttl)
        firsts = {at: known[each[0]] for at, each in enumerate(names) if each}
        chosen = {at: decode(Written, stored) for at, stored in firsts.items() if stored != _NONE}
        return {at: written for at, written in chosen.items() if written}


def load(store: Store, adapter: str, wanted: Sequence[Written]) -> dict[str, Latent]:
    """By name, those that are still there and that this adapter wrote."""
    fields: dict[str, bytes] = {}
    for conversation in {written.conversation for written in wanted}:
        names = [f"{adapter}:{w.name}" for w in wanted if w.conversation == conversation]
        fields |= store.read(LATENTS(conversation), names)
    return decode_all(Latent, fields, f"{adapter}:")


def _names(turns: list[Turn]) -> list[list[str]]:
    """Short replies repeat, and agents edit their history. So each reply has three names, the
    most exact first: by all that it answered, by the last turn of that, and by itself."""
    names: list[list[str]] = []
    history = last = ""
    for turn, own in zip(turns, turn_names(turns), strict=True):
        if turn.reply:
            words = words_fingerprint(turn.reply)
            names.append([f"wrote.{fingerprint(n, words)}" for n in (history, last, own)])
        else:
            names.append([])
        content = turn_fingerprint(turn)
        history, last = fingerprint(history, content), fingerprint("last", own, content)
    return names


def _first(names: list[str], fields: dict[str, bytes]) -> bytes | None:
    return next((fields[name] for name in names if name in fields), None)
