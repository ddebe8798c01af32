"""Brings a store that an earlier release wrote into the format of `schema.py`.

A migration is a list of parts, each of which says what to change for one table. A batch of parts
is written together with the store's note of progress, and only if that note is still what it was.
So each takes effect once, whichever replicas race, and a kill loses at most one batch's work.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version as installed

from pact_proxy.core.turns import fingerprint
from pact_proxy.store import schema
from pact_proxy.store.base import Add, Backend, Change, Put, Remove, StoreDown, StoreRefused
from pact_proxy.store.conversations import counts, owner_by_name, stints_in
from pact_proxy.store.schema import (
    CONTROL,
    FORMAT,
    About,
    Key,
    Sent,
    Stint,
    decode,
    decode_all,
    encode,
)
from pact_proxy.store.tasks import task_fingerprint, task_in
from pact_proxy.store.transcripts import transcript_in
from pact_proxy.telemetry import logs, metrics

BATCH = 25  # parts
PAUSE = 0.5  # seconds for which a replica that lost a race lets the other work

Parts = dict[str, Callable[[], list[Change]]]  # by name, which is their order


class StoreTooNew(StoreDown):
    """A later release wrote it."""


def format_of(fields: dict[str, bytes]) -> int:
    """From the table FORMAT. Raises `StoreTooNew`."""
    version = fields.get("version", b"")
    if not version.isdigit():
        metrics.STORE_FAULTS.labels("corrupt").inc(bool(fields))
        return FORMAT_VERSION
    if int(version) > FORMAT_VERSION:
        release = fields.get("release", b"of a later release").decode(errors="replace")
        raise StoreTooNew(
            f"pact-proxy {release} wrote this store in format {int(version)}, and "
            f"{installed('pact-proxy')} reads up to format {FORMAT_VERSION}"
        )
    return int(version)


def migrate(backend: Backend, ttl: float) -> None:
    """Returns once the store has today's format. `ttl` is the retention of history."""
    if not (fields := backend.read(FORMAT)):
        backend.swap(FORMAT, "version", None, [_stamp(FORMAT_VERSION)])
        fields = backend.read(FORMAT)
    while (version := format_of(fields)) < FORMAT_VERSION:
        if not _advance(backend, ttl, version + 1, fields.get("progress")):
            time.sleep(PAUSE)
        fields = backend.read(FORMAT)


def _advance(backend: Backend, ttl: float, version: int, progress: bytes | None) -> bool:
    """False if another replica got ahead."""
    parts, begun = MIGRATIONS[version](backend, ttl), decode(tuple[int, str], progress)
    names = sorted(name for name in parts if not begun or (version, name) > begun)
    logs.event("store-migrating", format=version, tables=len(names))
    for start in range(0, len(names), BATCH):
        changes: list[Change] = []
        for name in names[start : start + BATCH]:
            with suppress(StoreRefused):  # one damaged table must not keep the rest shut
                changes += parts[name]()
        note = Put(FORMAT, {"progress": encode([version, name])})
        if not backend.swap(FORMAT, "progress", progress, [*changes, note]):
            return False
        progress = note.fields["progress"]
    return backend.swap(FORMAT, "progress", progress, [_stamp(version)])


def _stamp(version: int) -> Put:
    fields = {"version": b"%d" % version, "release": installed("pact-proxy").encode()}
    return Put(FORMAT, fields | {"progress": encode([version + 1, ""])})


def _conversations(backend: Backend) -> Iterator[tuple[str, str]]:
    """Each one's tenant and id."""
    for tenant in backend.read(schema.TENANTS):
        yield from ((tenant, id) for id in backend.field_names_of([schema.INDEX(tenant)])[0])


def _newest_about(fields: dict[str, bytes]) -> About | None:
    return max(decode_all(About, fields, "about").values(), key=lambda a: a.updated, default=None)


def _time_left(about: About, ttl: float) -> float:
    return max(about.updated + ttl - time.time(), 1)


# Format 2. Two releases wrote format 1, and the first of them stored less.


def _to_format_2(backend: Backend, ttl: float) -> Parts:
    parts: Parts = {CONTROL: partial(_without_clearing, backend)}
    for _, id in _conversations(backend):
        parts[schema.CONVERSATION(id)] = partial(_completed, backend, ttl, id)
    days = [schema.LEDGER(str(datetime.now(UTC).date() - timedelta(back))) for back in range(800)]
    for table, names in zip(days, backend.field_names_of(days), strict=True):
        parts |= {table: partial(_mended_day, backend, table)} if names else {}
    tables = [schema.TENANTS, *map(schema.INDEX, backend.read(schema.TENANTS))]
    return parts | {schema.TENANTS: lambda: [Put(table, {}) for table in tables]}  # no expiry


def _without_clearing(backend: Backend) -> list[Change]:
    """Policies lose `provider_clearing`. A revoked key used to leave a mark, which could be all
    that kept it from working."""
    fields = backend.read(CONTROL)
    policies = {
        f"policy:{name}": encode({k: v for k, v in settings.items() if k != "provider_clearing"})
        for name, settings in decode_all(dict, fields, "policy:").items()
    }
    keys = decode_all(Key, fields, "key:")
    gone = [f"key:{name}" for name in keys if f"revoked:{keys[name].secret_hash}" in fields]
    gone += [field for field in fields if field.startswith("revoked:")]
    return [Put(CONTROL, policies | {"version": b"format 2"}), Remove(CONTROL, gone)]


def _completed(backend: Backend, ttl: float, id: str) -> list[Change]:
    """A conversation gets its task, its start, its stints, and the reasons for missing text."""
    tables = [kind(id) for kind in (schema.CONVERSATION, schema.REQUESTS, schema.TEXT)]
    own, stored_requests, text = backend.read_tables(tables)
    if not (about := _newest_about(own)):
        return []
    left = _time_left(about, ttl)
    requests = decode_all(Sent, stored_requests)
    new_text = _mended(text)
    with_text = [sent for sent in requests.values() if sent.head]
    first = min(with_text, key=lambda s: ("plain-chat" in s.skipped, s.time), default=None)
    transcript = first and transcript_in(text | new_text, first.head)
    if transcript and ("task" in text or "task:aside" not in text):
        new_text["task"] = encode(task_in(transcript.turns))

    new = {"began": encode(min(sent.time for sent in requests.values()))} if requests else {}
    totals = decode_all(float, own, "total:")
    if sum(stints_in(totals).values()) < totals.get("requests", 0) + totals.get(
        "upstream_errors", 0
    ):
        # With no text, any two conversations may be reruns.
        task = task_fingerprint(transcript.turns[0]) if transcript else "unknown"
        new |= {field: b"0" for field in own if " under " in field}
        for stint, count in Counter(_stint(s, about, task) for s in requests.values()).items():
            new |= {f"total:{name}": encode(count) for name in counts(stint, {"requests": count})}

    reasons = {
        call_id: encode(sent._replace(no_text="policy" if sent.policy in _NO_TEXT else "unknown"))
        for call_id, sent in requests.items()
        if not (sent.head or sent.no_text)
    }
    puts = [Put(*pair, left) for pair in zip(tables, (new, reasons, new_text), strict=True)]
    published = decode_all(str, backend.read(schema.PUBLISHED(id)))
    for channel in set(published.values()):
        puts.append(Put(channel, _mended(backend.read(channel, list(published))), ttl))
    return [put for put in puts if put.fields]


_NO_TEXT = ("off", "observe")


def _stint(sent: Sent, about: About, task: str) -> Stint:
    if "plain-chat" in sent.skipped:
        return schema.SIDE_CALL
    arm = schema.HOLDOUT if "holdout" in sent.skipped else schema.COMPACTED
    return Stint(sent.policy, arm if about.arm and sent.policy == about.policy else "", task=task)


def _mended_day(backend: Backend, table: str) -> list[Change]:
    """It also loses its expiry."""
    fields = backend.read(table)
    changes: list[Change] = [Put(table, _mended(fields))]
    for name, whole in _mended({name: name.encode() for name in fields}).items():
        changes += Add(table, {whole.decode(): float(fields[name])}), Remove(table, [name])
    return changes


_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))")


def _mended(fields: dict[str, bytes]) -> dict[str, bytes]:
    """Those whose JSON held half of a surrogate pair, with the replacement character for it."""
    suspect = {name: value for name, value in fields.items() if b"\\ud" in value}
    whole = {n: _ESCAPE.sub(lambda m: rb"\ufffd" if m[1] else m[0], v) for n, v in suspect.items()}
    return {name: value for name, value in whole.items() if value != fields[name]}


# Format 3. A team's conversation belongs to one of its keys.


def _to_format_3(backend: Backend, ttl: float) -> Parts:
    keys = decode_all(Key, backend.read(CONTROL), "key:")
    of_teams = (id for tenant, id in _conversations(backend) if tenant.startswith("team-"))
    return {id: partial(_with_owner, backend, ttl, keys, id) for id in of_teams}


def _with_owner(backend: Backend, ttl: float, keys: dict[str, Key], id: str) -> list[Change]:
    """A run that is under way keeps its id, unless other keys have runs with the same root."""
    fields = backend.read(schema.CONVERSATION(id))
    if not (newest := _newest_about(fields)):
        return []
    owner = _owner(newest, keys)
    new = {"owner": encode(owner)}
    branches = filter(None, backend.read(schema.BRANCHES(fingerprint(id))))
    reruns = backend.read_tables([schema.CONVERSATION(fingerprint(id, name)) for name in branches])
    if all(_owner(about, keys) == owner for about in filter(None, map(_newest_about, reruns))):
        new["heir"] = encode(owner)
    return [
        Put(schema.CONVERSATION(id), new, _time_left(newest, ttl)),
        Put(schema.OWNERS(newest.tenant), {id: encode(owner)}),
    ]


def _owner(about: About, keys: dict[str, Key]) -> str:
    """Only the key's name was stored. It may be LiteLLM's, or have been revoked or issued anew."""
    key = keys.get(about.key)
    if (
        key
        and key.created <= about.updated
        and about.tenant == f"team-{fingerprint(key.team or '')}"
    ):
        return f"key-{fingerprint(key.secret_hash)}"
    return owner_by_name(about.tenant, about.key)


MIGRATIONS: dict[int, Callable[[Backend, float], Parts]] = {2: _to_format_2, 3: _to_format_3}
FORMAT_VERSION = max(MIGRATIONS)
