"""A search keeps its hits, each file's first ones first. Only a single hit keeps its context."""

import re
from collections import Counter

from pact_proxy.core.excerpts.choice import within
from pact_proxy.core.hits import FILE, PLACE, is_context
from pact_proxy.core.lines import Lines

SHARE, MIN_ROOM = 0.1, 900  # of its characters
PLACES_ROOM = 500
AROUND = 25  # lines that stay of a single hit and its context


def hits(lines: Lines) -> set[int]:
    rows = lines.shown
    body = [at for at in lines.body if rows[at].strip()]
    found = [at for at in body if not is_context(rows[at])]
    times: Counter[str] = Counter()
    ranks = {}
    for at in found:
        file = named[0] if (named := FILE.match(rows[at])) else ""
        times[file] += 1
        ranks[at] = times[file]
    return within(
        max(SHARE * sum(map(len, rows)), MIN_ROOM), rows, sorted(found, key=ranks.__getitem__)
    )


def one_place(lines: Lines) -> list[str]:
    """With `grep -r -A 30 "def total"`, the context is what the agent asked for. Gives the lines
    nearest the hit, which alone names its file. Empty for any other search."""
    rows = {at: row for at in lines.body if (row := lines.shown[at].rstrip("\r")).strip()}
    found = [at for at, row in rows.items() if not is_context(row)]
    if len(found) != 1 or len(rows) == 1 or not (file := FILE.match(rows[found[0]])):
        return []
    # Some tools give one file's path in several ways.
    name = re.split(r"[/\\]", file[0][:-1])[-1]
    prefix = re.compile(rf"^\S*?{re.escape(name)}-")
    nearest = sorted(sorted(rows, key=lambda at: abs(at - found[0]))[:AROUND])
    return [rows[at] if at in found else prefix.sub("", rows[at]) for at in nearest]


def other_places(lines: Lines, kept: set[int]) -> list[str]:
    """Where the hits are that found no room, so that none reads as "not there"."""
    places: dict[str, list[str]] = {}
    for at in lines.body:
        if at not in kept and (place := PLACE.match(lines.shown[at])):
            places.setdefault(place[1] or "", []).append(place[2])
    text = " ".join(f"{file}{','.join(numbers)}" for file, numbers in places.items())
    if len(text) > PLACES_ROOM:
        text = f"{text[:PLACES_ROOM].rpartition(',')[0]} and more"
    return [f"Also at: {text}"] if text else []
