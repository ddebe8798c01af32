"""An output's kind: what its call asked for, unless its lines show it to be something else."""

import re
from collections.abc import Sequence

from pact_proxy.core import hits
from pact_proxy.core.facts import Kind, Meaning
from pact_proxy.core.lines import VERDICT, Lines

SAMPLE = 200  # lines

_PATH = re.compile(r"/\S*+$")
_AROUND_A_HIT = re.compile(r"\d++-|\s|$")
_SENTENCE = re.compile(r"(?: [a-z]{1,15}+,?){6}")


def kind_of_output(does: Meaning, lines: Lines, is_json: bool) -> Kind:
    rows = [lines.contents[at] for at in lines.body[:SAMPLE]]
    if does.kind == "source" and not any(lines.numbers) and _mostly(_PATH, rows):
        return "listing"  # a tool that shows a file may list a folder as well
    if does.kind == "search" and _mostly(_AROUND_A_HIT, rows):
        return "source"  # with so much context, it is a way to view one file
    if (
        does.effect == "reads"
        and does.kind in ("prose", "unknown")
        and _mostly(hits.IN_A_FILE, rows)
    ):
        return "search"
    if does.kind not in ("unknown", "image"):
        return does.kind
    if is_json and not lines.envelope:
        return "json"
    if does.effect == "reads" and any(row.startswith("@@ -") for row in rows):
        return "diff"
    if does.effect == "reads" and not does.shows and is_prose(rows):
        return "prose"
    if any(VERDICT.search(row) for row in lines.shown[-12:]):
        return "tests"
    return (
        "traceback" if any(row.startswith("Traceback (most") for row in lines.shown) else "unknown"
    )


def is_prose(rows: Sequence[str]) -> bool:
    return sum(len(row) for row in rows if _SENTENCE.search(row)) > sum(map(len, rows)) / 2


def _mostly(sign: re.Pattern[str], rows: Sequence[str]) -> bool:
    return len(rows) > 8 and sum(map(bool, map(sign.match, rows))) > 0.6 * len(rows)
