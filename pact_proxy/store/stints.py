"""Under what a conversation's requests ran. A holdout needs that of every request, and must not
read them all, so each is counted among the conversation's totals under the name of its stint.
Totals follow a request that turns out to be another run's, and so do these counts."""

from collections.abc import Mapping
from typing import NamedTuple

from pact_proxy.store.codec import decode, encode

COUNTED = ("requests", "upstream_errors")
_UNDER = " under "


class Stint(NamedTuple):
    """The default stands for a side call or plain chat, whose policy is of no account."""

    policy: str = ""
    arm: str = ""
    # These are known only in a holdout, and earlier releases stored none of them.
    version: str = ""  # of the policy's fields
    share: float = 0
    task: str = ""  # the same for every rerun


SIDE_CALL = Stint()


def counts(stint: Stint, amounts: Mapping[str, float]) -> dict[str, float]:
    """What to add to a conversation's totals, besides `amounts`."""
    name = _UNDER + encode(stint).decode()
    return {measure + name: amounts[measure] for measure in COUNTED if measure in amounts}


def stints_in(totals: Mapping[str, float], *measures: str) -> dict[Stint, float]:
    """How many requests each had: of these kinds, or of any."""
    found: dict[Stint, float] = {}
    for field, count in totals.items():
        measure, _, name = field.partition(_UNDER)
        is_wanted = name and count > 0 and measure in (measures or COUNTED)
        if is_wanted and (stint := decode(Stint, name.encode())):
            found[stint] = found.get(stint, 0) + count
    return found


def are_complete(totals: Mapping[str, float]) -> bool:
    """Not if an earlier release booked some of the requests, or none is booked yet."""
    counted = sum(count for field, count in totals.items() if _UNDER in field)
    return counted > 0 and counted >= sum(totals.get(measure, 0) for measure in COUNTED)


def without_counts(totals: Mapping[str, float]) -> dict[str, float]:
    return {field: amount for field, amount in totals.items() if _UNDER not in field}
