"""Daily totals of usage and cost, by key and model. It holds no text, and outlives history."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from pact_proxy.store.base import Add
from pact_proxy.store.codec import decode, decode_all, encode
from pact_proxy.store.guard import Store

KEPT_DAYS = 400


class Line(NamedTuple):
    day: date
    key: str
    model: str
    measure: str
    amount: float


def addition(tenant: str, key: str, model: str, amounts: dict[str, float]) -> Add:
    fields = {encode([tenant, key, model, m]).decode(): amount for m, amount in amounts.items()}
    return Add(f"ledger:{_today()}", fields, KEPT_DAYS * 86400)


def lines(store: Store, tenant: str | None, days: int) -> list[Line]:
    dates = [_today() - timedelta(back) for back in reversed(range(days))]
    found = []
    for day, fields in zip(dates, store.read_tables([f"ledger:{d}" for d in dates]), strict=True):
        for field, amount in decode_all(float, fields).items():
            parts = decode(tuple[str, str, str, str], field.encode())
            if parts and tenant in (None, parts[0]):
                found.append(Line(day, *parts[1:], amount))
    return found


def _today() -> date:
    return datetime.now(UTC).date()
