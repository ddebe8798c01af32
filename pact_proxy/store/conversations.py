"""Conversations: who owns each, its totals, its requests, and the limits on how much is kept."""

import math
import secrets
import time
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from pact_proxy.core.turns import fingerprint
from pact_proxy.store import marks, runs, schema
from pact_proxy.store.base import Add, Change, Put, Remove, Store
from pact_proxy.store.schema import (
    CALL,
    CONVERSATION,
    DELETED,
    INDEX,
    OWNERS,
    PUBLISHED,
    REQUESTS,
    TENANTS,
    WEIGHTS,
    About,
    Listed,
    Sent,
    Stint,
    Task,
    decode,
    decode_all,
    encode,
)
from pact_proxy.store.transcripts import Answers, Transcript, Transcripts
from pact_proxy.telemetry import metrics

MAX_CONVERSATION_BYTES = 64_000_000
MAX_CONVERSATIONS = 50_000
# What each costs the store besides its text: totals, lists, and its place among other runs.
_CONVERSATION_BYTES = 3000
_REQUEST_BYTES = 1200
SWEEP_SHARE = 0.03  # of the cap; once this process has written so much, a sweep is due
TOMBSTONE_SECONDS = 86400  # longer than any request
_COUNTED = ("requests", "upstream_errors")  # for each stint
_UNDER = " under "


class Scope(NamedTuple):
    """Whose conversations may be read. None stands for everyone's."""

    tenant: str | None = None
    owners: frozenset[str] | None = None

    def covers(self, tenant: str, owner: str) -> bool:
        is_owned = self.owners is None or (owner or tenant) in self.owners
        return is_owned and self.tenant in (None, tenant)


EVERYONE = Scope()


class Conversation(NamedTuple):
    id: str
    about: About
    totals: dict[str, float]
    head: str  # of its newest transcript; empty if no text is stored
    began: float = 0
    solved: bool | None = None
    last_turn: str = ""  # see `Arrival`
    owner: str = ""
    parent: str = ""


class Arrival(NamedTuple):
    """A request to store. An aside, such as a condenser's call, does not replace what is known
    of the run."""

    about: About
    request: str  # from `request_id`
    sent: Sent
    transcript: Transcript | None
    is_aside: bool = False
    last_turn: str = ""  # a fingerprint, by which the agent's own log finds this run
    owner: str = ""  # its key; by default the tenant
    parent: str = ""  # the conversation whose subagent it is


class Conversations:
    def __init__(self, store: Store, ttl: float, max_bytes: float) -> None:
        self._store, self._ttl, self._max_bytes = store, ttl, max_bytes
        self.room = math.inf  # what the store itself allows
        self._unswept = 0  # bytes
        self.transcripts = Transcripts(store, ttl)
        self.answers = Answers(store, ttl)
        # Replicas write in any order, so each has fields of its own, and readers take the newest.
        self._writer = f":{secrets.token_hex(4)}"

    @property
    def _cap(self) -> float:
        return min(self._max_bytes, self.room)

    @property
    def needs_sweep(self) -> bool:
        return self._unswept > self._cap * SWEEP_SHARE

    def changes_for(self, arrivals: list[tuple[str, Arrival]]) -> list[Change]:
        """What stores these requests. Each comes with the id of its conversation."""
        ids_by_tenant: dict[str, list[str]] = {}
        for id, arrival in arrivals:
            ids_by_tenant.setdefault(arrival.about.tenant, []).append(id)
        listed: dict[str, Listed] = {}
        for tenant, ids in ids_by_tenant.items():
            listed |= decode_all(Listed, self._store.read(INDEX(tenant), ids))
        stored = self.transcripts.stored_fields([id for id, new in arrivals if new.transcript])
        changes: list[Change] = []
        for id, (about, request, sent, transcript, is_aside, last_turn, owner, parent) in arrivals:
            before = listed.get(id, Listed()).size
            size = (before or _CONVERSATION_BYTES) + _REQUEST_BYTES
            if transcript:
                draft = self.transcripts.draft(about.tenant, id, transcript, stored[id], is_aside)
                if size + draft.size <= min(MAX_CONVERSATION_BYTES, self._cap):
                    sent, size = sent._replace(head=draft.head), size + draft.size
                    stored[id].update(draft.fields)
                    changes += draft.changes
                else:
                    sent = sent._replace(no_text="too-large")
                    metrics.STORE_FAULTS.labels("too-large").inc()
            fields = {f"about{self._writer}": encode(about)}
            if sent.head:
                fields[f"head{self._writer}"] = encode(sent.head)
            if last_turn:
                fields[f"last{self._writer}"] = encode(last_turn)
            if id not in listed:
                fields[f"began{self._writer}"] = encode(sent.time)
            elif is_aside:
                fields = {}
            if parent:
                fields["parent"] = encode(parent)
            if owner not in ("", about.tenant):
                fields["owner"] = encode(owner)
                changes.append(Put(OWNERS(about.tenant), {id: encode(owner)}))
            listed[id] = Listed(about.updated, size)
            self._unswept += size - before
            changes += [
                Put(CONVERSATION(id), fields, self._ttl),
                Put(REQUESTS(id), {request: encode(sent)}, self._ttl),
                Put(_calls(request), {id: b"1"}, self._ttl),
                Put(INDEX(about.tenant), {id: encode(listed[id])}),
                Put(TENANTS, {about.tenant: b"1"}),
            ]
        return changes

    def addition(self, id: str, amounts: dict[str, float]) -> Add:
        named = {f"total:{measure}": amount for measure, amount in amounts.items()}
        return Add(CONVERSATION(id), named, self._ttl)

    def move(
        self, source: str, target: str, about: About, request: str, amounts: dict[str, float]
    ) -> list[Change]:
        """What takes a request and its amounts from one conversation to another."""
        sent = self.request(source, request)
        if not sent:
            return []
        transcript = self.transcripts.read(source, sent.head) if sent.head else None
        arrival = Arrival(about, request, sent._replace(head=""), transcript, is_aside=True)
        answers = [
            self.answers.addition(target, request, answer, with_text=bool(transcript))
            for answer in self.answers.of(source, request)
        ]
        others = self._store.field_names(REQUESTS(source)) - {request}
        has_its_call_id = call_id_of(request) in map(call_id_of, others)
        return [
            *self.answers.removal(source, request),
            *chain.from_iterable(answers),
            Remove(REQUESTS(source), [request]),
            Remove(_calls(request), [] if has_its_call_id else [source]),
            self.addition(source, {measure: -amount for measure, amount in amounts.items()}),
            self.addition(target, amounts),
            *self.changes_for([(target, arrival)]),
            Put(CONVERSATION(target), {f"began:{sent.time}": encode(sent.time)}, self._ttl),
        ]

    def set_outcome(self, conversation: Conversation, solved: bool | None) -> bool:
        """False if it has been deleted meanwhile. An outcome does not prolong its retention."""
        table, left = CONVERSATION(conversation.id), self._ttl + conversation.about.updated
        put = Put(table, {"solved": encode(solved)}, max(left - time.time(), 1))
        self._store.apply([Remove(table, ["solved"]) if solved is None else put])
        if self.find([conversation.id], EVERYONE):
            return True
        self._store.apply([Remove(table, ["solved"])])
        return False

    def claim_rereads(self, id: str, turn: str, claimant: str) -> bool:
        """Whether `claimant` is the first to book the re-reads of this turn."""
        put = Put(CONVERSATION(id), {f"rereads:{turn}": encode(claimant)}, self._ttl)
        return self._store.claim(put) == put.fields

    def count_failed_retry(self, id: str) -> None:
        self._store.increment(CONVERSATION(id), "failed_retries", self._ttl)

    def retries(self, id: str) -> tuple[int, float]:
        """How many have failed, and what all have cost."""
        stored = self._store.read(CONVERSATION(id), ["failed_retries", "total:retry_cost"])
        failed = decode(int, stored.get("failed_retries")) or 0
        return failed, decode(float, stored.get("total:retry_cost")) or 0

    def find(self, ids: list[str], scope: Scope) -> list[Conversation]:
        found = []
        tables = self._store.read_tables([CONVERSATION(id) for id in ids])
        for id, fields in zip(ids, tables, strict=True):
            by_writer = decode_all(About, fields, "about").items()
            newest_first = sorted(by_writer, key=lambda item: -item[1].updated)
            about = newest_first[0][1] if newest_first else None
            owner, parent = (decode(str, fields.get(name)) or "" for name in ("owner", "parent"))
            if about and scope.covers(about.tenant, owner):
                heads = (decode(str, fields.get(f"head{writer}")) for writer, _ in newest_first)
                head = next(filter(None, heads), "")
                began = min(decode_all(float, fields, "began").values(), default=0)
                solved = decode(bool, fields.get("solved"))
                last_turn = decode(str, fields.get(f"last{newest_first[0][0]}")) or ""
                totals = decode_all(float, fields, "total:")
                known = about, totals, head, began, solved, last_turn, owner, parent
                found.append(Conversation(id, *known))
        return found

    def ids(self, scope: Scope, since: float, until: float) -> list[str]:
        """Of those last used in that period, newest first."""
        return [id for each, _, id in self._listing(scope) if since <= each.updated < until]

    def task_of(self, conversation: Conversation) -> Task:
        return self.transcripts.task(conversation.id) if conversation.head else Task()

    def request(self, id: str, request: str) -> Sent | None:
        return decode(Sent, self._store.read(REQUESTS(id), [request]).get(request))

    def requests(self, id: str, call_id: str | None = None) -> dict[str, Sent]:
        """By `request_id`, oldest first: all, or those with one call id."""
        fields = self._store.read(REQUESTS(id)).items()
        found = decode_all(Sent, {r: v for r, v in fields if call_id in (None, call_id_of(r))})
        return dict(sorted(found.items(), key=lambda item: item[1].time))

    def has_request_before(self, id: str, moment: float) -> bool:
        return any(sent.time <= moment for sent in self.requests(id).values())

    def used_since(self, scope: Scope, moment: float) -> list[str]:
        """Ids, the least recently used first."""
        return [id for each, _, id in reversed(self._listing(scope)) if each.updated >= moment]

    def with_call(self, call_id: str, scope: Scope) -> list[Conversation]:
        """Clients may choose their call ids, so several can have one."""
        return self.find(sorted(self._store.field_names(_calls(call_id))), scope)

    def recall(self, reference: str, scope: Scope) -> str | None:
        """The original of a folded output."""
        for tenant in self._tenants_in(scope):
            holders = self.find(self.transcripts.holders(tenant, reference), scope)
            if text := self.transcripts.recall((each.id for each in holders), reference):
                return text
        return None

    def tenants(self) -> set[str]:
        return self._store.field_names(TENANTS)

    def delete(self, id: str, tenant: str) -> None:
        calls = self._store.field_names(REQUESTS(id))
        published = decode_all(str, self._store.read(PUBLISHED(id)))
        self._store.apply(
            [
                *self.transcripts.removal(tenant, id),
                *(Remove(_calls(call), [id]) for call in calls),
                *(Remove(channel, [record]) for record, channel in published.items()),
                *(Remove(kind(id)) for kind in schema.OF_A_CONVERSATION),
                *runs.removal(self._store, id),
                *marks.removal(self._store, id),
                Remove(WEIGHTS, [id]),
                Remove(OWNERS(tenant), [id]),
                Remove(INDEX(tenant), [id]),
            ]
        )

    def sweep(self, after_eviction: bool = False) -> None:
        """Delete what has expired, then the least recently used until the rest fits."""
        oldest, total, self._unswept = time.time() - self._ttl, 0.0, 0
        weights = decode_all(float, self._store.read(WEIGHTS))
        listing, idle = self._listing(EVERYONE), self.tenants()
        ids = [id for _, _, id in listing]
        # Text whose conversation was evicted could no longer be found or deleted.
        broken = (
            set(ids) - {each.id for each in self.find(ids, EVERYONE)} if after_eviction else set()
        )
        for place, (listed, tenant, id) in enumerate(listing):
            total += listed.size + weights.pop(id, 0)
            is_over = total > self._cap or place >= MAX_CONVERSATIONS
            if listed.updated < oldest or is_over or id in broken:
                self.delete(id, tenant)
            else:
                idle.discard(tenant)
        idle = {tenant for tenant in idle if not self._store.field_names(INDEX(tenant))}
        self._store.apply([Remove(WEIGHTS, list(weights)), Remove(TENANTS, list(idle))])
        self._store.free_expired()

    def _listing(self, scope: Scope) -> list[tuple[Listed, str, str]]:
        tenants = self._tenants_in(scope)
        indexes = self._store.read_tables([INDEX(name) for name in tenants])
        owners = self._owners(scope)
        rows = (
            (decode(Listed, stored) or Listed(), name, id)
            for name, index in zip(tenants, indexes, strict=True)
            for id, stored in index.items()
            if scope.covers(name, owners.get(id, ""))
        )
        return sorted(rows, reverse=True)

    def _owners(self, scope: Scope) -> dict[str, str]:
        if scope.owners is None or scope.tenant is None:
            return {}
        return decode_all(str, self._store.read(OWNERS(scope.tenant)))

    def _tenants_in(self, scope: Scope) -> list[str]:
        return sorted(self.tenants()) if scope.tenant is None else [scope.tenant]


def request_id(call_id: str, began: float) -> str:
    """A client may use a call id twice. No header holds a line break."""
    return f"{call_id}\n{began:.6f}"


def call_id_of(request: str) -> str:
    return request.partition("\n")[0]


def _calls(request: str) -> str:
    return CALL(fingerprint(call_id_of(request)))


def owner_by_name(tenant: str, key: str) -> str:
    """Owns what a key of a team stored before its hash was stored too."""
    return f"named-{fingerprint(tenant, key)}"


def tombstone(conversation: str) -> Put:
    """So that a request which began before the deletion stores nothing."""
    return Put(DELETED(fingerprint(conversation)), {"time": encode(time.time())}, TOMBSTONE_SECONDS)


def deleted_at(store: Store, conversations: Iterable[str]) -> dict[str, float]:
    """0 for one that was not deleted."""
    ids = list(set(conversations))
    found = zip(ids, store.read_tables([DELETED(fingerprint(id)) for id in ids]), strict=True)
    return {id: decode(float, fields.get("time")) or 0 for id, fields in found}


def counts(stint: Stint, amounts: Mapping[str, float]) -> dict[str, float]:
    """What to add to a conversation's totals besides `amounts`, so that a holdout knows under what
    its requests ran without reading them all."""
    name = _UNDER + encode(stint).decode()
    return {measure + name: amounts[measure] for measure in _COUNTED if measure in amounts}


def stints_in(totals: Mapping[str, float], *measures: str) -> dict[Stint, float]:
    """How many requests each had: of these kinds, or of any."""
    found: dict[Stint, float] = {}
    for field, count in totals.items():
        measure, _, name = field.partition(_UNDER)
        is_wanted = name and count > 0 and measure in (measures or _COUNTED)
        if is_wanted and (stint := decode(Stint, name.encode())):
            found[stint] = found.get(stint, 0) + count
    return found
