"""The figures of a whole replay, as `--json` prints them and the table and the page show them."""

from collections import Counter
from collections.abc import Sequence

from pact_proxy.dialects.base import Json
from pact_proxy.replay.bill import share_saved, total
from pact_proxy.replay.simulation import Replayed

VERSION = 1
METHOD = (
    "All figures are estimates: tokens are counted with o200k_base, the prompt cache never "
    "expires, and the agent acts as recorded. A replay cannot show task success."
)
_SKIPPED = {
    "plain-chat": "no tool calls or actions were found, so there is little to compact",
    "unknown-grammar": "some replies hold no action in a known form, and are left whole",
    "reasoning-kept": "the model or the policy needs earlier reasoning sent back",
    "thinking-bound": "the model binds thinking to its prefix, so only an overflow folds",
    "over-window": "the last request is near or over the model's window, even when compacted",
}


def summarise(replays: Sequence[Replayed], policy: str, caveats: Sequence[str]) -> Json:
    names = list(replays[0].outcomes)
    priced = all(replay.profile.priced for replay in replays)
    chosen = _figures(replays, policy, priced)
    return {
        "version": VERSION,
        "policy": policy,
        "requests": sum(len(replay.run.steps) for replay in replays),
        "conversations": len(replays),
        **chosen,
        "policies": {name: _figures(replays, name, priced) for name in names},
        "runs": [
            {
                "name": replay.run.name,
                "model": replay.model,
                "requests": len(replay.run.steps),
                **_figures([replay], policy, replay.profile.priced),
            }
            for replay in replays
        ],
        "notes": [METHOD, *_price_notes(replays), *caveats, *_skip_notes(replays, policy)],
    }


def table_of(summary: Json) -> list[list[str]]:
    """A row of headings, then a row for each policy."""
    rows = [["Policy", "Input tokens", "Tokens saved", "Input cost saved", "Bill saved", "Bill"]]
    rows.append(_row("as recorded", summary, "before", ["", "", ""]))
    for name, figures in summary["policies"].items():
        shares = [figures[f"{key}_saved_share"] for key in ("tokens", "input_cost", "bill")]
        rows.append(_row(name, figures, "after", [f"{share:z.1%}" for share in shares]))
    return [row[:-1] for row in rows] if summary["dollars_before"] is None else rows


def headline(summary: Json) -> str:
    runs = _counted(summary["conversations"], "conversation")
    return f"{_counted(summary['requests'], 'request')} in {runs}"


def _row(name: str, figures: Json, side: str, shares: list[str]) -> list[str]:
    dollars = figures[f"dollars_{side}"] or 0
    money = f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.4f}"
    return [name, f"{figures[f'tokens_{side}']:,}", *shares, money]


def _figures(replays: Sequence[Replayed], policy: str, priced: bool) -> Json:
    # Unless every model has a price, an input token weighs the same in all of them.
    prices = [replay.profile.input_price if priced else 1.0 for replay in replays]
    outcomes = [replay.outcomes[policy] for replay in replays]
    before = total([outcome.before for outcome in outcomes], prices)
    after = total([outcome.after for outcome in outcomes], prices)
    return {
        "tokens_before": before.tokens,
        "tokens_after": after.tokens,
        "tokens_saved_share": round(share_saved(before.tokens, after.tokens), 6),
        "input_cost_saved_share": round(share_saved(before.input_cost, after.input_cost), 6),
        "bill_saved_share": round(share_saved(before.whole, after.whole), 6),
        "dollars_before": round(before.whole, 6) if priced else None,
        "dollars_after": round(after.whole, 6) if priced else None,
    }


def _price_notes(replays: Sequence[Replayed]) -> list[str]:
    notes = []
    if listed := {replay.model for replay in replays if replay.profile.priced}:
        notes.append(f"Priced from LiteLLM's table: {', '.join(sorted(listed))}.")
    if unlisted := [replay for replay in replays if not replay.profile.priced]:
        names = sorted({replay.model or "an unnamed model" for replay in unlisted})
        usual = unlisted[0].profile
        notes.append(
            f"No price is listed for {', '.join(names)}. Assumed, as multiples of input: cache "
            f"reads {usual.cache_read:g}, writes {usual.cache_write:g}, output {usual.output:g}. "
            "For dollars, give --model a name from LiteLLM's table."
        )
    return notes


def _skip_notes(replays: Sequence[Replayed], policy: str) -> list[str]:
    reasons = Counter(reason for replay in replays for reason in replay.outcomes[policy].skipped)
    return [
        f"In {_counted(times, 'conversation')}, "
        f"{_SKIPPED.get(reason, f'a step was skipped ({reason})')}."
        for reason, times in sorted(reasons.items())
    ]


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
