"""Decides once, for each elaboration, whether it travels as latents, so a turn keeps its form."""

from pact_proxy.core.turns import fingerprint
from pact_proxy.latents import written
from pact_proxy.latents.client import SidecarClient, SidecarFault
from pact_proxy.store.base import Store
from pact_proxy.store.schema import LATENTS, Latent, Written, decode_all, encode

MAX_ENCODED_AT_ONCE = 16  # of a long history seen for the first time, the newest

# An elaboration to encode, or latents that the model wrote in place of one.
Source = str | Written


class Choices:
    """One conversation's. Its id derives from the tenant, so no other can reach them."""

    def __init__(self, store: Store, conversation: str, ttl: float) -> None:
        self._store, self._conversation, self._ttl = store, conversation, ttl

    def latents(
        self, sources: list[Source], sidecar: SidecarClient
    ) -> tuple[dict[Source, Latent], str]:
        """The latents of those sources that get any, and the sidecar's fault, if it had one."""
        by_name = {_name(source): source for source in sources}
        chosen = decode_all(bool, self._read(list(by_name)))
        adapter, fault, fresh = "", "", {}
        stored: dict[str, Latent] = {}
        try:
            adapter = sidecar.adapter().id
            fields = self._read([f"{adapter}:{name}" for name in by_name])
            stored = decode_all(Latent, fields, f"{adapter}:")
            due = {n: s for n, s in by_name.items() if chosen.get(n, True) and n not in stored}
            # A copy, so that this conversation keeps its form when their author's is deleted.
            others = [source for source in due.values() if not isinstance(source, str)]
            fresh = written.load(self._store, adapter, others)
            if texts := [s for s in due.values() if isinstance(s, str)][-MAX_ENCODED_AT_ONCE:]:
                fresh |= zip(map(_name, texts), sidecar.encode(adapter, texts), strict=True)
        except SidecarFault as error:
            fault = str(error)
        claims = {n: encode(n in fresh or n in stored) for n in by_name if n not in chosen}
        claims |= {f"{adapter}:{name}": encode(latent) for name, latent in fresh.items()}
        standing = written.claim(self._store, self._conversation, claims, self._ttl)
        chosen |= decode_all(bool, {name: standing[name] for name in by_name if name in standing})
        stored |= decode_all(Latent, standing, f"{adapter}:")
        taken = {s: stored[n] for s in sources if chosen.get(n := _name(s)) and n in stored}
        return taken, fault

    def _read(self, fields: list[str]) -> dict[str, bytes]:
        return self._store.read(LATENTS(self._conversation), fields)


def _name(source: Source) -> str:
    return fingerprint(source) if isinstance(source, str) else source.name
