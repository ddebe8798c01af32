"""What a call may have said only once: an id, a URL, a way to undo it, or any other short value."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from pact_proxy.core.lines import MAX_LINE, Lines, from_both_ends, within

ROUTINE = 4  # lines of one shape
VALUES_ROOM = 6000  # characters; with more than that, the output is data
CODES_ROOM = 1500

IDENTIFIER = re.compile(
    r"\b(?=\S{5})(?:\w{2,10}://[^\s\"'<>]++"
    r"|(?:(?<!0x)(?=[a-f-]{0,40}+\d)(?=[\d-]{0,40}+[a-f])[0-9a-f][0-9a-f-]{6,200}+"
    r"|[A-Z]{2,10}-\d{2,}+|[a-z]{1,12}[_:-](?=[A-Za-z]{0,40}+\d)(?=\d{0,40}+[A-Za-z])[A-Za-z0-9]{8,}+)\b)",
    re.ASCII,  # or a script without spaces would hide where it starts
)
# These two are for text in lower case, which is faster than to ignore the case.
_CREATED = re.compile(
    r"\b(?:created(?! by \S++ in goroutine)|p?id|job|uuid|token|ticket)\b\D{0,30}\d"
)
_HANDLE = re.compile(
    r"\b(?:undo|roll ?back|revert|restore|resume|cancel|snapshot|backup|backed up|saved"
    r"|written to|wrote|listening|background|session|p?id|job|token|password|secret|handle|named?"
    r"|created(?! by \S++ in goroutine)|reference|stash)\b|\b\d{6,}+\b(?!\.)|#\d",
    re.ASCII,
)
# A number, an address or a mix of capitals and digits, which no one could guess again.
CODE = re.compile(
    r"(?<![\w.:-])(?:\d{4,}+(?![.:\w])|\d{1,3}(?:\.\d{1,3}){3}|(?=[A-Z-]{0,20}+\d)"
    r"(?=[\d-]{0,20}+[A-Z])[A-Z\d][A-Z\d-]{4,40}+(?!\w))",
    re.ASCII,
)
_SET_APART = re.compile(r"[:=|\t]|\S  |[^\x00-\x7f]")  # as a value is from its label
_NUMBER = re.compile(r"[0-9]++")
_PADDING = re.compile(r" {2,}+")
# Times, sizes and shares, which no later call needs to quote.
_MEASURE = re.compile(
    r"(?=\d)(?<![\w.,])(?:(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d)?(?:[.,]\d++)?Z?"
    r"|\d++(?:[.,]\d++)? ?(?:%|(?:[mµn]?s|sec|[kKMG]i?B|[KMG]|bytes)\b))"
)
_BUILT = re.compile(
    r"(?<![\w./-])[\w./-]{1,200}?\.(?:[cho]|cc|cpp|obj|class|java|go|rs|[jt]s|py)\b"
)
_FRAME = re.compile(r'\s++(?:File "|at )')


def names_something(row: str) -> bool:
    return bool(IDENTIFIER.search(row) or _CREATED.search(row.lower()))


def shape_of_line(row: str) -> str:
    return _PADDING.sub(" ", _NUMBER.sub("0", row))


def said_once(lines: Lines) -> set[int]:
    """The lines that surely hold a handle, and those that are news among lines that count up."""
    rows = lines.printed
    shapes = {at: shape_of_line(row) for at, row in rows.items()}
    times = Counter(shapes.values())
    odd = {at for at, shape in shapes.items() if times[shape] < ROUTINE}
    found = {at for at, row in rows.items() if names_something(row)}
    found |= odd if len(odd) < len(rows) / 3 else {at for at in odd if _is_worded(rows[at])}
    found |= {at + 1 for at in found if rows[at].endswith(":") and at + 1 in rows}
    return set({rows[at]: at for at in sorted(found, reverse=True)}.values())


def values(lines: Lines) -> set[int]:
    """No form or word tells every value from other text, so all that may hold one stays."""
    rows, found = lines.shown, from_both_ends(_irregular(lines, ends=True))
    coded = (at for at in found if CODE.search(rows[at]))
    return within(
        VALUES_ROOM, rows, coded, (at for at in found if _SET_APART.search(rows[at])), found
    )


def codes(lines: Lines) -> set[int]:
    """Only the lines that plainly hold a value."""
    if not CODE.search("\n".join(lines.contents)):
        return set()
    found = from_both_ends(_irregular(lines, ends=False))
    coded = (at for at in found if CODE.search(_MEASURE.sub("", lines.contents[at])))
    return within(CODES_ROOM, lines.shown, coded)


def _irregular(lines: Lines, ends: bool) -> list[int]:
    """Every line but a frame, a copy, or one of a series in which only counters, measures and
    the names of source files change. With `ends`, the first and last of a series too."""
    series: dict[str, list[tuple[int, list[str]]]] = {}
    for at, row in lines.printed.items():
        is_quoted = at and row != lines.shown[at] and _FRAME.match(lines.shown[at - 1])
        if any(map(str.isalnum, row)) and not (is_quoted or _FRAME.match(lines.shown[at])):
            row = _MEASURE.sub("", row[: 3 * MAX_LINE])
            row = _BUILT.sub("", row) if "." in row else row
            series.setdefault(shape_of_line(row), []).append((at, _NUMBER.findall(row)))
    found: list[int] = []
    for members in series.values():
        places, numbers = zip(*members, strict=True)
        if len(members) >= ROUTINE and all(map(_counts, zip(*numbers, strict=True))):
            found += [places[0], places[-1]] * ends
        else:
            found += places
    first = {lines.shown[at]: at for at in sorted(found, reverse=True)}
    return sorted(first.values())


def is_handle(row: str) -> bool:
    return names_something(row) or _is_worded(row)


def _is_worded(row: str) -> bool:
    return bool(_HANDLE.search(row.lower()))


def has_handles(lines: Lines) -> bool:
    return any(is_handle(lines.shown[at]) for at in lines.body) or bool(codes(lines))


def has_labels(lines: Lines) -> bool:
    """Whether some line sets a value apart, as `Kennwort: blaue Ente` does."""
    return any(_SET_APART.search(lines.shown[at].strip()) for at in _irregular(lines, ends=False))


def _counts(column: Sequence[str]) -> bool:
    """Whether it goes up in equal steps. It may start again, as each part of a job does."""
    steps = [int(b) - int(a) for a, b in pairwise(column) if b != column[0]]
    return len(set(steps)) <= 1
