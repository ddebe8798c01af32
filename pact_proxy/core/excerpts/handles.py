"""What a call may have said only once: an id, a URL, a way to undo it."""

import re
from collections import Counter

from pact_proxy.core.lines import Lines

ROUTINE = 4  # lines of one shape

IDENTIFIER = re.compile(
    r"\b\w{2,10}://[^\s\"'<>]++"
    r"|\b(?:(?<!0x)(?=[a-f-]{0,40}+\d)(?=[\d-]{0,40}+[a-f])[0-9a-f][0-9a-f-]{6,200}+"
    r"|[A-Z]{2,10}-\d{2,}+|[a-z]{1,12}[_:-](?=[A-Za-z]{0,40}+\d)(?=\d{0,40}+[A-Za-z])[A-Za-z0-9]{8,}+)\b"
)
_CREATED = re.compile(r"\b(?:created|p?id|job|uuid|token|ticket)\b\D{0,30}\d", re.IGNORECASE)
_HANDLE = re.compile(
    r"\b(?:undo|roll ?back|revert|restore|resume|cancel|snapshot|backup|backed up|created|saved"
    r"|written to|wrote|listening|background|session|p?id|job|token|password|secret|handle|named?"
    r"|reference|stash)\b|\b\d{6,}+\b(?!\.)|#\d",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d++")


def names_something(row: str) -> bool:
    return bool(IDENTIFIER.search(row) or _CREATED.search(row))


def said_once(lines: Lines) -> set[int]:
    rows = {at: row for at in lines.body if (row := lines.shown[at].strip())}
    shapes = {at: _NUMBER.sub("0", row) for at, row in rows.items()}
    times = Counter(shapes.values())
    odd = {at for at, shape in shapes.items() if times[shape] < ROUTINE}
    found = {at for at, row in rows.items() if names_something(row)}
    # Among lines that only count up, any other line is news.
    found |= odd if len(odd) < len(rows) / 3 else {at for at in odd if _HANDLE.search(rows[at])}
    found |= {at + 1 for at in found if rows[at].endswith(":") and at + 1 in rows}
    return set({rows[at]: at for at in sorted(found, reverse=True)}.values())


def is_handle(row: str) -> bool:
    return names_something(row) or bool(_HANDLE.search(row))


def has_handles(lines: Lines) -> bool:
    return any(is_handle(lines.shown[at]) for at in lines.body)
