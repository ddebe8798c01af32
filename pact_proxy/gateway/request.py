"""A request as each stage leaves it. A value holds all of the one before, and never changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from pact_proxy.core.draft import HandedOver
from pact_proxy.core.loop import Compaction
from pact_proxy.core.policy import Policy
from pact_proxy.core.rereads import Rereads
from pact_proxy.core.turns import Reply, fingerprint
from pact_proxy.dialects.base import Dialect, Json, Reading
from pact_proxy.gateway.routes import Route
from pact_proxy.gateway.sharing import Member, Membership
from pact_proxy.latents.writer import Writer
from pact_proxy.models.meter import Usage
from pact_proxy.models.profile import ModelProfile
from pact_proxy.savings.estimate import Change, Prompt, Trace
from pact_proxy.store.conversations import request_id
from pact_proxy.store.marks import Marks
from pact_proxy.store.runs import Place
from pact_proxy.store.schema import SIDE_CALL, Published, Stint

CLIENT_LEFT = 499  # the status of an answer that nobody waited for
RUN_HEADER, MAX_RUN = "x-pact-run", 64  # characters


class Caller(NamedTuple):
    tenant: str  # the key's team, else the key
    key: str  # the key's name
    is_admin: bool = False
    policies: tuple[str, ...] = ()  # the key's, then the team's
    allowed_policies: tuple[str, ...] = ()
    owner: str = ""  # of its conversations: the key itself, by a name that no other can get
    shares_transcripts: bool = False  # with its team

    @classmethod
    def known_by(cls, identity: str, name: str | None, team: str | None) -> Self:
        """`identity` is the key's hash, or whatever else stays the same for one caller."""
        hashed = fingerprint(identity)
        tenant = f"team-{fingerprint(team)}" if team else f"key-{hashed}"
        return cls(tenant, name or f"key-{hashed[:10]}", owner=f"key-{hashed}")


@dataclass(frozen=True, kw_only=True)
class Incoming:
    dialect: Dialect
    body: Json
    headers: Mapping[str, str]  # names in lower case
    caller: Caller
    route: Route
    call_id: str
    size: int | None  # of the body, if it is known
    raw: bytes = b""  # the body as it came, if we send it ourselves
    may_store_text: bool = True
    is_summary: bool = False  # the provider compacts this history, and no turn comes of it


@dataclass(frozen=True, kw_only=True)
class Admitted(Incoming):
    began: float
    policy: Policy
    membership: Membership | None
    stores_text: bool
    skipped: tuple[str, ...]  # why something was not done; each stage may add to it


@dataclass(frozen=True, kw_only=True)
class Read(Admitted):
    reading: Reading
    place: Place | None  # its conversation, unless it could not be read
    parent: str = ""  # the conversation whose subagent it is


@dataclass(frozen=True, kw_only=True)
class Planned(Read):
    """By default, the request goes as it came."""

    compaction: Compaction | None = None
    compacts: bool = False  # or the compaction only says what would have been saved
    arm: str = ""
    member: Member | None = None
    heard: Sequence[list[Published]] = ()  # the peers' records that arrive with each turn
    markers: Sequence[Json] = ()  # the client's own, for the cache
    marks: Marks | None = None  # its conversation's, if there is a store
    has_stale_thinking: bool = True  # some may be bound to another prefix than the one we send


class Receipt(NamedTuple):
    """All that booking needs. It holds no text, so it may travel through LiteLLM's logging."""

    tenant: str
    key: str
    model: str
    policy: str
    profile: ModelProfile
    skipped: tuple[str, ...] = ()
    place: Place | None = None
    call_id: str = ""
    began: float = 0
    change: Change = Change()
    prompt: Prompt | None = None
    instruction_tokens: int = 0
    would_save: int = 0
    assumed: tuple[str, ...] = ()
    hour_cache: bool = False
    adds_markers: bool = False  # wherever a deployment takes them
    has_stale_thinking: bool = True
    stint: Stint = SIDE_CALL
    last_turn: str = ""
    rereads: Rereads = Rereads()
    agent: str = ""
    run: str = ""  # from `x-pact-run`
    trace: Trace = Trace()
    unmade: Change | None = None  # what compaction would have done, if it was only observed
    hand_overs: tuple[HandedOver, ...] = ()
    turn: int = 0  # its newest

    @property
    def conversation(self) -> str:
        return self.place.conversation if self.place else ""

    @property
    def request(self) -> str:
        """Its name in the store."""
        return request_id(self.call_id, self.began)

    def headers(self) -> dict[str, str]:
        headers = {
            "x-pact-policy": self.policy,
            "x-pact-tokens-saved": str(self.change.sizes.before - self.change.sizes.after),
            "x-pact-conversation": self.conversation,
            "x-pact-skipped": ", ".join(self.skipped),
            "x-pact-assumed": ", ".join(self.assumed),
            "x-pact-tokens-to-save": str(self.would_save or ""),
        }
        return {name: value for name, value in headers.items() if value}


class Latents(NamedTuple):
    """Those that a request carries."""

    data: frozenset[str] = frozenset()
    messages_without: Sequence[Json] = ()  # for a fallback that takes none
    added_tokens: int = 0
    writer: Writer | None = None  # set if the model is to write some
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Written(Planned):
    sent: Json  # the body, which shares all that is unchanged with the client's
    payload: bytes  # the same as JSON, if we send it ourselves
    beta: str  # one that the body needs in `anthropic-beta`
    latents: Latents
    receipt: Receipt

    @property
    def is_asked(self) -> bool:
        """For a summary block."""
        return bool(self.compaction and self.compaction.instruction)

    @property
    def is_enforced(self) -> bool:
        """Whether `strict.py` has a say in the reply."""
        return self.policy.strict and self.is_asked and not self.is_summary

    @property
    def is_awaited(self) -> bool:
        """Whether the reply matters before it is booked."""
        tells_runs_apart = self.place and self.place.twin_at
        is_wanted = self.is_asked or self.latents.writer or tells_runs_apart
        return bool(is_wanted) and not self.is_summary


class Answer(NamedTuple):
    """What came of one call to a provider."""

    status: int
    usage: Usage | None = None  # None if the call is not billed
    prices: ModelProfile | None = None  # of the deployment that answered, if it is another
    model: str = ""  # the provider's name for it
    reply: Reply | None = None
    error: str = ""
    refusal: str | None = None  # its words, which may be none
    is_estimate: bool = False  # the provider did not report what the call used
    is_retry: bool = False  # we asked for it, under `strict`
    was_retried: bool = False
    is_refresh: bool = False  # we sent the receipt's request again, to keep its cache warm
