"""The ledger's sums for a period or a run, as the API, the dashboard and `savings` show them."""

from pydantic import BaseModel

from pact_proxy.core.turns import fingerprint
from pact_proxy.savings.advice import Change, Share, best_changes, shares_of
from pact_proxy.savings.totals import Totals, totals_of
from pact_proxy.store import ledger
from pact_proxy.store.base import Store

MAX_LISTED = 200  # hand-overs; the newest
OTHER_AGENT = "other"


class ListedHandOver(BaseModel):
    time: float
    key: str
    conversation: str
    turn: int
    why: str  # `pause`, `size` or `long-run`
    turns: int  # that left
    tokens: int  # that it removed, by our count
    saving: float  # on all requests since, net of its own rewrite


class RunCounts(BaseModel):
    received: int  # answered or not
    unsent: int  # for which no provider was called
    skipped: dict[str, int]  # by reason


class Savings(BaseModel):
    total: Totals
    by_day: dict[str, Totals] = {}  # in UTC, oldest first; a day with no request is absent
    by_key: dict[str, Totals] = {}
    by_model: dict[str, Totals] = {}
    by_agent: dict[str, Totals] = {}
    revoked_keys: list[str] = []  # among `by_key`
    where_it_goes: list[Share] = []
    changes: list[Change] = []  # that would save most
    hand_overs: list[ListedHandOver] = []  # oldest first
    run: RunCounts | None = None


def savings_of(store: Store, days: int, tenant: str | None = None, key: str = "") -> Savings:
    """Of one tenant, or of all. Raises `StoreDown`."""
    total, *groups = ledger.sums(store, tenant, days, key)
    savings = _savings(total, _hand_overs(store, days, tenant, key))
    savings.by_day, savings.by_key, savings.by_model, by_agent = (
        {name: totals_of(amounts) for name, amounts in group.items()} for group in groups
    )
    savings.by_agent = {name or OTHER_AGENT: totals for name, totals in by_agent.items()}
    return savings


def savings_of_run(store: Store, run: str, tenant: str | None = None, key: str = "") -> Savings:
    """Of the requests that had this `x-pact-run`. Flush the storage's writer first."""
    total, days = ledger.run_sums(store, tenant, run, key), ledger.RUN_SECONDS // 86400 + 1
    savings = _savings(total, _hand_overs(store, days, tenant, key, fingerprint(run)))
    reasons = (measure.partition("skipped:")[2] for measure in total)
    savings.run = RunCounts(
        received=round(total.get("received", 0)),
        unsent=round(total.get("unsent", 0)),
        skipped={why: round(total[f"skipped:{why}"]) for why in sorted(reasons) if why},
    )
    return savings


def _savings(total: ledger.Amounts, hand_overs: list[ListedHandOver]) -> Savings:
    gains = total | {"gain_compaction": total.get("estimated_saving_to_make", 0)}
    return Savings(
        total=totals_of(total),
        where_it_goes=shares_of(total),
        changes=best_changes(gains),
        hand_overs=hand_overs,
    )


def _hand_overs(
    store: Store, days: int, tenant: str | None, key: str, run: str = ""
) -> list[ListedHandOver]:
    return [
        ListedHandOver(
            time=time,
            key=handed.key,
            conversation=handed.conversation,
            saving=saving,
            **handed.hand_over._asdict(),
        )
        for time, handed, saving in ledger.hand_overs(store, days)
        if tenant in (None, handed.tenant) and key in ("", handed.key) and run in ("", handed.run)
    ][-MAX_LISTED:]
