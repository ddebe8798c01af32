"""The HTML report. It holds each turn and each form once, and each request as its changes."""

import base64
import gzip
import json
from collections.abc import Sequence

from pact_proxy.core.turns import Form, Turn
from pact_proxy.dialects.base import Json
from pact_proxy.replay.cache import changed
from pact_proxy.replay.simulation import Replayed
from pact_proxy.replay.summary import headline, table_of
from pact_proxy.views.report import render_report

MAX_TEXT_BYTES = 20_000_000  # packed; the conversations that do not fit keep only their plot


def render(summary: Json, replays: Sequence[Replayed]) -> str:
    runs, room = [], MAX_TEXT_BYTES
    for replay, figures in zip(replays, summary["runs"], strict=True):
        texts = _packed(_texts(replay))
        fits = len(texts) <= room
        room -= len(texts) if fits else 0
        outcomes = replay.outcomes
        sizes = {name: outcome.sizes_after for name, outcome in outcomes.items()}
        before = outcomes[summary["policy"]].sizes_before
        runs.append({**figures, "before": before, "after": sizes, "texts": texts if fits else None})
    return render_report(
        headline=headline(summary),
        table=table_of(summary),
        notes=[*summary["notes"], *summary["problems"]],
        data={"policy": summary["policy"], "policies": list(summary["policies"]), "runs": runs},
    )


def _texts(replay: Replayed) -> Json:
    turns: dict[Turn, int] = {}
    forms: dict[Form, int] = {}
    new_turns = []
    last: list[Turn] = []
    for step in replay.run.steps:
        now = step.request().turns
        fresh = [*changed(last, now), *range(len(last), len(now))]
        new_turns.append([(at, turns.setdefault(now[at], len(turns))) for at in fresh])
        last = now
    new_forms = {
        name: [
            [(at, forms.setdefault(form, len(forms))) for at, form in changes]
            for changes in outcome.new_forms
        ]
        for name, outcome in replay.outcomes.items()
    }
    return {
        "lengths": [step.length for step in replay.run.steps],
        "new_turns": new_turns,
        "new_forms": new_forms,
        "turns": [_plain(turn) for turn in turns],
        "forms": [_plain(form) for form in forms],
    }


def _plain(value: object) -> object:
    """Named tuples as objects."""
    if not isinstance(value, tuple):
        return value
    items = [_plain(item) for item in value]
    return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items


def _packed(value: Json) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()
