"""What was used: daily totals by key, model and agent, totals by run, hand-overs, and each key's
spending against its limits. It holds no text, and its days outlive history. Any name may be a
measure. All periods are in UTC.

While a day is open, each amount is a field that replicas add to. Once it is over, those are packed
into one field, with a line for each tenant: that takes a quarter of the room, and a reader parses
only its own line.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple, get_args

from pydantic import TypeAdapter

from pact_proxy.core.turns import fingerprint
from pact_proxy.store.base import Add, Change, Put, Remove, Store, StoreRefused
from pact_proxy.store.schema import (
    HAND_OVERS,
    LEDGER,
    RATE,
    RUN,
    SPENT,
    Handed,
    Period,
    decode,
    decode_all,
    encode,
)
from pact_proxy.store.writer import Writer
from pact_proxy.telemetry import metrics

KEPT_DAYS = 400
RUN_SECONDS = 7 * 86400  # after its last request
CLOSING_DELAY = timedelta(hours=1)  # for replicas whose clocks are behind
PERIODS: tuple[Period, ...] = get_args(Period)

Amounts = dict[str, float]  # by measure
# Key, model, amounts, and the agent if it is known.
_Row = tuple[str, str, Sequence[float]] | tuple[str, str, Sequence[float], str]

_PACKED = "packed:"
_ROWS = TypeAdapter(
    list[tuple[str, str, tuple[float, ...]] | tuple[str, str, tuple[float, ...], str]]
)
_NAMES = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "total": "total"}
_MINUTE_TTL = 120


class Sums(NamedTuple):
    total: Amounts
    by_day: dict[str, Amounts]
    by_key: dict[str, Amounts]
    by_model: dict[str, Amounts]
    by_agent: dict[str, Amounts]  # "" is any other, or one from before agents were booked


class _Sheet(NamedTuple):
    """Rows with the same measures, which are quick to sum by column."""

    measures: tuple[str, ...]
    rows: Sequence[_Row]


def addition(tenant: str, key: str, model: str, amounts: Amounts, agent: str = "") -> Add:
    whose = [tenant, key, model, agent] if agent else [tenant, key, model]
    return Add(_table(datetime.now(UTC).date()), _fields(whose, amounts))


def run_addition(tenant: str, key: str, run: str, amounts: Amounts) -> Add:
    return Add(RUN(fingerprint(run)), _fields([tenant, key], amounts), RUN_SECONDS)


def _fields(whose: list[str], amounts: Amounts) -> Amounts:
    start = encode(whose).decode()[:-1]
    return {f"{start},{encode(measure).decode()}]": n for measure, n in amounts.items()}


def run_sums(store: Store, tenant: str | None, run: str, only_key: str = "") -> Amounts:
    rows = decode_all(float, store.read(RUN(fingerprint(run)))).items()
    named = ((json.loads(field), amount) for field, amount in rows)
    return _sum(
        {measure: amount}
        for (whose, key, measure), amount in named
        if tenant in (None, whose) and only_key in ("", key)
    )


def hand_over_changes(handed: Handed, saving: float, time: float, ttl: float) -> list[Change]:
    """What it saved on one more request. `time` is 0 unless that request made it."""
    table, name = HAND_OVERS(str(datetime.now(UTC).date())), encode(handed).decode()
    made = [Put(table, {f"time:{name}": encode(time)}, ttl)] if time else []
    return [Add(table, {f"saving:{name}": saving}, ttl), *made]


def hand_overs(store: Store, days: int) -> list[tuple[float, Handed, float]]:
    """Those made in these days, each with its time and its saving so far, oldest first."""
    tables = store.read_tables([HAND_OVERS(str(day)) for day in _dates(days)])
    savings = _sum(decode_all(float, fields, "saving:") for fields in tables)
    times = {n: t for fields in tables for n, t in decode_all(float, fields, "time:").items()}
    found = ((time, decode(Handed, name.encode()), name) for name, time in times.items())
    return sorted((time, handed, savings.get(name, 0)) for time, handed, name in found if handed)


def sums(store: Store, tenant: str | None, days: int, only_key: str = "") -> Sums:
    """Of one tenant, or of all."""
    by_day = defaultdict(list)
    by_pair = defaultdict(list)
    for day, (measures, rows) in _sheets(store, tenant, days):
        if only_key and not (rows := [row for row in rows if row[0] == only_key]):
            continue
        by_day[day.isoformat()].append(_column_sums(measures, [row[2] for row in rows]))
        for row in rows:
            by_pair[row[0], row[1], row[3:], measures].append(row[2])
    by_key, by_model, by_agent = defaultdict(list), defaultdict(list), defaultdict(list)
    for (key, model, agent, measures), alike in by_pair.items():
        by_key[key].append(_column_sums(measures, alike))
        by_agent["".join(agent)].append(by_key[key][-1])
        if model:
            by_model[model].append(by_key[key][-1])
    kinds = by_day, by_key, by_model, by_agent
    groups = [{name: _sum(each) for name, each in kind.items()} for kind in kinds]
    return Sums(_sum(groups[0].values()), *groups)


def keys_seen(store: Store, days: int) -> set[str]:
    return {row[0] for _, sheet in _sheets(store, None, days) for row in sheet.rows}


def tidy(store: Store) -> None:
    """Pack the days that are over, and remove those past their time."""
    dates = _dates(2 * KEPT_DAYS)
    first_open = (datetime.now(UTC) - CLOSING_DELAY).date()
    for day, names in zip(dates, store.field_names_of(list(map(_table, dates))), strict=True):
        if names and day < dates[-KEPT_DAYS]:
            store.apply([Remove(_table(day))])
        elif day < first_open and not all(name.startswith(_PACKED) for name in names):
            _pack(store, _table(day))


def _pack(store: Store, table: str) -> None:
    stored = store.read(table)
    fields = {f: value for f, value in stored.items() if not f.startswith(_PACKED)}
    measures, by_tenant = _open_rows(fields, None)
    lines = [encode(measures), *(encode(t) + b"\t" + encode(rows) for t, rows in by_tenant.items())]
    # Named by what was read, so that two replicas which pack at once write the same field.
    earlier = sorted(stored.keys() - fields.keys())
    name = _PACKED + fingerprint(*earlier, *sorted(fields))
    if fields:
        store.apply([Put(table, {name: b"\n".join(lines)}), Remove(table, list(fields))])


def _sheets(store: Store, tenant: str | None, days: int) -> Iterator[tuple[date, _Sheet]]:
    for day in _dates(days):
        fields = store.read(_table(day))
        packs = [fields.pop(name) for name in list(fields) if name.startswith(_PACKED)]
        measures, by_tenant = _open_rows(fields, tenant)
        still_open = _Sheet(measures, [row for rows in by_tenant.values() for row in rows])
        for sheet in (still_open, *(_unpacked(pack, tenant) for pack in packs)):
            if sheet.rows:
                yield day, sheet


def _unpacked(pack: bytes, tenant: str | None) -> _Sheet:
    head, *lines = pack.split(b"\n")
    start = b"" if tenant is None else encode(tenant) + b"\t"
    chosen = (line.partition(b"\t")[2][1:-1] for line in lines if line.startswith(start))
    text = b"[%s]" % b",".join(chosen)
    try:
        return _Sheet(tuple(json.loads(head)), _ROWS.validate_json(text))
    except (ValueError, TypeError):
        metrics.STORE_FAULTS.labels("corrupt").inc()
        return _Sheet((), [])


def _open_rows(
    fields: dict[str, bytes], tenant: str | None
) -> tuple[tuple[str, ...], dict[str, list[_Row]]]:
    """The measures, and each tenant's rows."""
    start = "" if tenant is None else f"[{encode(tenant).decode()},"
    by_owner: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for field, value in fields.items():
        if field.startswith(start):
            owner, _, measure = field.removesuffix('"]').rpartition(',"')
            by_owner[owner][measure] = value
    measures = tuple(sorted({m for owner in by_owner if owner for m in by_owner[owner]}))
    rows: defaultdict[str, list[_Row]] = defaultdict(list)
    for owner, values in by_owner.items():
        try:
            whose, key, model, *agent = map(str, json.loads(f"{owner}]"))
            row = key, model, [float(values.get(m, 0)) for m in measures]
            rows[whose].append((*row, agent[0]) if agent else row)
        except ValueError:
            metrics.STORE_FAULTS.labels("corrupt").inc()
    return measures, rows


def _column_sums(measures: tuple[str, ...], rows: list[Sequence[float]]) -> Amounts:
    return dict(zip(measures, map(sum, zip(*rows, strict=False)), strict=False))


def _sum(parts: Iterable[Amounts]) -> Amounts:
    total: Amounts = {}
    for amounts in parts:
        for measure, amount in amounts.items():
            total[measure] = total.get(measure, 0) + amount
    return total


def _dates(days: int) -> list[date]:
    today = datetime.now(UTC).date()
    return [today - timedelta(back) for back in reversed(range(days))]


def _table(day: date) -> str:
    return LEDGER(str(day))


class Spending:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.writer = Writer(store)  # its own, so that no charge waits behind others' history

    def charge(self, key: str, dollars: float, tokens: float, now: datetime) -> None:
        changes: list[Change] = [Add(_spent(p, now), {key: dollars}) for p in PERIODS if dollars]
        changes.append(Add(_minute(now), {f"tokens:{key}": tokens}, _MINUTE_TTL))
        self.writer.submit(_joined, changes)

    def dollars(self, period: Period, now: datetime) -> tuple[Amounts, Amounts]:
        """By the name of the key: all that it has spent, and the `earlier_dollars` of that."""
        self.writer.flush()
        fields = self._store.read(_spent(period, now))
        return decode_all(float, fields), decode_all(float, fields, "earlier:")

    def begin(self, key: str, is_fresh: bool, now: datetime) -> None:
        """A key that is issued under an old name carries on with its spending, unless it is to
        start afresh. `earlier_dollars` tells how much that was."""
        changes: list[Change] = []
        for table in (_spent(period, now) for period in PERIODS):
            if spent := self._number(table, key):
                carried = Put(table, {f"earlier:{key}": encode(spent)})
                changes.append(Remove(table, [key, *carried.fields]) if is_fresh else carried)
        self._store.apply(changes)

    def earlier_dollars(self, key: str, period: Period, now: datetime) -> float:
        return self._number(_spent(period, now), f"earlier:{key}")

    def dollars_of(self, key: str, period: Period, now: datetime) -> float:
        return self._number(_spent(period, now), key)

    def tokens_this_minute(self, key: str, now: datetime) -> float:
        return self._number(_minute(now), f"tokens:{key}")

    def count_request(self, key: str, now: datetime) -> int:
        """Its number in this minute, among all replicas."""
        return self._store.increment(_minute(now), f"requests:{key}", _MINUTE_TTL)

    def tidy(self) -> None:
        """Remove the periods that ended before yesterday."""
        days = [datetime.now(UTC) - timedelta(back) for back in range(KEPT_DAYS)]
        kept, past = ({_spent(p, d) for p in PERIODS for d in part} for part in (days[:2], days))
        over = sorted(past - kept)
        found = zip(over, self._store.field_names_of(over), strict=True)
        self._store.apply([Remove(table) for table, names in found if names])

    def _number(self, table: str, field: str) -> float:
        self.writer.flush()
        number = decode(float, self._store.read(table, [field]).get(field, b"0"))
        if number is None:  # to read it as nothing would lift the limit
            raise StoreRefused(f"{table} holds a corrupt amount")
        return number


def end_of(period: Period, now: datetime) -> datetime | None:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "day": today + timedelta(1),
        "week": today + timedelta(7 - today.weekday()),
        "month": (today.replace(day=1) + timedelta(31)).replace(day=1),
    }.get(period)


def _joined(charges: list[list[Change]]) -> list[Change]:
    return [change for charge in charges for change in charge]


def _spent(period: Period, now: datetime) -> str:
    return SPENT(now.strftime(_NAMES[period]))


def _minute(now: datetime) -> str:
    return RATE(f"{now:%Y-%m-%dT%H:%M}")
