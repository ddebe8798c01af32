"""Collects the latents that the sidecar's model wrote for one request."""

from typing import NamedTuple

from pact_proxy.core.turns import Reply, Turn, fingerprint
from pact_proxy.latents.client import SidecarClient
from pact_proxy.latents.written import Writings
from pact_proxy.store.schema import Written


def salt_of(tenant: str) -> str:
    """The model's server keeps apart whatever it holds under different salts."""
    return fingerprint(tenant)


class Writer(NamedTuple):
    sidecar: SidecarClient
    writings: Writings
    tenant: str
    began: float

    def collect(self, turns: list[Turn], reply: Reply, reply_id: str) -> Written | None:
        """They come by a call of their own, so they pass through no log, cache or client."""
        adapter, latent = self.sidecar.written(reply_id, salt_of(self.tenant))
        return self.writings.keep(turns, reply, adapter, latent, self.began)
