"""What one proxy process shares among its requests, its policies included."""

import threading
from contextlib import suppress
from functools import cached_property

import aiohttp
from cachetools import LRUCache

from pact_proxy.core.compactor import Compactor
from pact_proxy.core.policy import PRESETS, Policy, PolicyError, named
from pact_proxy.gateway.capacity import Capacity
from pact_proxy.gateway.recorder import Recorder
from pact_proxy.gateway.refusals import Refused
from pact_proxy.gateway.request import Caller
from pact_proxy.latents.client import Sidecar, SidecarClient
from pact_proxy.settings import Settings, load_agents, load_policies, load_policy
from pact_proxy.store.base import StoreDown
from pact_proxy.store.control import EVERY_KEY, Control
from pact_proxy.store.conversations import owner_by_name
from pact_proxy.store.marks import Pauses
from pact_proxy.store.runs import Runs
from pact_proxy.store.schema import Key
from pact_proxy.store.storage import open_storage


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.storage = open_storage(settings)
        self.policies = Policies(settings, self.storage.control if self.storage else None)
        self.capacity = Capacity(settings.max_memory_mb)
        self.off_loop = self.capacity.off_loop
        self.agents = load_agents(settings.agents)
        self.compactor = Compactor(self.agents, self.capacity.memo_tokens)
        self.runs = Runs(self.storage.store, self.storage.ttl) if self.storage else Runs(None)
        self.recorder = Recorder(self.storage) if self.storage else None
        self.issues_keys = False  # true where our authentication is installed
        # The store is written a moment after a request, and there may be none.
        self.lock = threading.Lock()
        self.changed: LRUCache[str, bool] = LRUCache(50_000)  # conversations that we have changed
        self.pauses: LRUCache[str, Pauses] = LRUCache(50_000)  # by conversation
        self.failed_retries: LRUCache[str, int] = LRUCache(10_000)
        self.reread_turns: LRUCache[tuple[str, str], bool] = LRUCache(10_000)
        self._sidecars: dict[Sidecar, SidecarClient] = {}

    @cached_property
    def http(self) -> aiohttp.ClientSession:
        """To providers. It keeps no cookies, and adds no header that a client could have sent."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "content-type", "user-agent"),
            max_field_size=2**16,
        )

    async def close(self) -> None:
        if "http" in vars(self):
            await self.http.close()
        if self.storage:
            self.storage.close()

    def issued_key(self, secret: str) -> Key | None:
        return self.storage.control.key_for(secret) if self.storage else None

    async def new_key(self, secret: str) -> Key | None:
        """One that another replica has issued since the last poll."""
        if secret and self.storage:
            with suppress(StoreDown):
                await self.off_loop(self.storage.control.refresh)
        return self.issued_key(secret)

    def caller_with(self, key: Key) -> Caller:
        sharing = self.storage.control.now.sharing if self.storage else ()
        return Caller.known_by(key.secret_hash, key.name, key.team)._replace(
            policies=(key.policy,) if key.policy else (),
            allowed_policies=tuple(key.allowed_policies),
            shares_transcripts=key.team in sharing,
        )

    def limited_key(self, name: str) -> Key | None:
        """The issued key of that name, if it has a budget or a rate limit."""
        key = self.storage.control.now.keys.get(name) if self.storage and self.issues_keys else None
        return key if key and key.is_limited else None

    def owners_for(self, caller: Caller) -> frozenset[str]:
        """A name may stand for one of LiteLLM's keys, but not for ours, whose hashes we have."""
        by_name = [] if self.issues_keys else [owner_by_name(caller.tenant, caller.key)]
        return frozenset([caller.owner, *by_name])

    def client_for(self, sidecar: Sidecar) -> SidecarClient:
        with self.lock:
            if sidecar not in self._sidecars:
                secret = self.settings.hylat_token
                token = secret.get_secret_value() if secret else ""
                self._sidecars[sidecar] = SidecarClient(sidecar, token, self.settings.hylat_timeout)
            return self._sidecars[sidecar]


def configured_policies(settings: Settings) -> tuple[Policy, dict[str, Policy]]:
    """The default, and all that the presets and the configuration define."""
    from_file = load_policies(settings.policies)
    default = load_policy(settings.policy, from_file)
    return default, {**PRESETS, **from_file, default.name: default}


class Policies:
    def __init__(self, settings: Settings, control: Control | None) -> None:
        self.default, self.configured = configured_policies(settings)
        self._control = control

    @property
    def all(self) -> dict[str, Policy]:
        stored = self._control.now.policies if self._control else {}
        return self.configured | stored | self.configured  # listed first, and never shadowed

    def choose(self, caller: Caller, header: str | None) -> tuple[Policy, list[str]]:
        """The policy, and the reasons for which another was passed over."""
        known, skipped = self.all, []
        if header and not (caller.is_admin or {header, "*"} & {*caller.allowed_policies}):
            header, skipped = None, ["policy-header-not-allowed"]
        if header:
            try:
                named(header, known)
            except PolicyError as error:
                raise Refused(400, f"x-pact-{error}") from None
        overrides = self._control.now.overrides if self._control else {}
        wanted = overrides.get(EVERY_KEY), overrides.get(caller.key), header, *caller.policies
        for name in filter(None, wanted):
            if name in known:
                return known[name], skipped
            skipped.append("unknown-policy")  # LiteLLM's metadata takes any name
        return self.default, skipped
