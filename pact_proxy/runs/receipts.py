"""What a log says of one request, beside its text: who answered, when, and for how many tokens."""

from contextlib import suppress
from datetime import datetime
from math import isfinite
from typing import Any, NamedTuple

from pact_proxy.core.turns import Reply, reply_fingerprint
from pact_proxy.dialects.answers import usage_of
from pact_proxy.models.meter import Usage
from pact_proxy.models.table import profile_for

_MILLISECONDS_FROM = 10**11  # as seconds, this is thousands of years away


class Receipt(NamedTuple):
    """None stands for what the log does not say."""

    usage: Usage | None = None
    time: float | None = None
    model: str = ""
    ids: tuple[str, ...] = ()  # a request with any of these is this one
    detail: str = ""  # tells requests apart where the provider gave them no id of their own
    ttls: tuple[str, ...] | None = None  # of its cache markers; "" for the usual lifetime

    def asked_of(self, model: str) -> "Receipt":
        """The name that was asked for may be an alias, or tell the provider too."""
        is_same = base_name(model) == base_name(self.model)
        is_vague = not self.model or profile_for(self.model).basis == "unpriced"
        return self._replace(model=model) if model and (is_same or is_vague) else self


NO_RECEIPT = Receipt()


def receipt_of(response: object, time: object = None) -> Receipt:
    """Of any provider's response, or of a message that carries some of its fields."""
    usage = dig(response, "usage") or dig(response, "usageMetadata")
    id = text_at(response, "id") or text_at(response, "responseId")
    when = time or dig(response, "created") or dig(response, "created_at")
    return Receipt(
        usage_of(usage, dig(response, "service_tier")) if usage else None,
        time_of(when),
        text_at(response, "model") or text_at(response, "modelVersion"),
        (id,) if id else (),
    )


class Counted:
    """The requests so far. Forks, resumed sessions, subagents and backups all hold copies."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def is_new(self, receipt: Receipt, reply: Reply | None = None, name: str = "") -> bool:
        """Some gateways use an id again, so the model and the size must match as well."""
        usage, ids, detail = receipt.usage, receipt.ids, receipt.detail
        said = reply_fingerprint(reply) if reply else ""
        if not ids and usage and receipt.time is not None:
            ids, detail = (f"{name} {receipt.time}",), said
        # A copy may lack the usage, or the reply.
        size, model = usage and usage.opening.input_tokens, base_name(receipt.model)
        forms = [(size, detail), (size, ""), (None, said)] if usage else [(None, said)]
        is_new = self._seen.isdisjoint(hash((id, model, forms[0])) for id in ids)
        self._seen.update(hash((id, model, form)) for id in ids for form in forms)
        return is_new


def time_of(value: object) -> float | None:
    """Seconds, from an ISO date or a Unix time. Database exports write numbers as text."""
    if not isinstance(value, int | float | str):
        return None
    with suppress(OverflowError, ValueError):
        if isfinite(seconds := float(value)):
            return seconds / 1000 if seconds > _MILLISECONDS_FROM else seconds
    with suppress(OverflowError, ValueError):
        return datetime.fromisoformat(str(value)).timestamp()
    return None


def base_name(model: str) -> str:
    return model.rpartition("/")[2]


def dig(value: Any, *keys: str) -> Any:
    """An optional nested field."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""
