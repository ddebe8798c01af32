"""What a test run or a script keeps: its failures, its verdict and its last printed results."""

import re
from collections.abc import Sequence

from pact_proxy.core.excerpts.choice import from_both_ends, within
from pact_proxy.core.facts import Result
from pact_proxy.core.lines import VERDICT, errors_among

FAILURES_ROOM, PRINTED_ROOM = 1500, 400  # characters
LAST_LINES = 3

_PYTHON_FRAME = re.compile(r'\s*+File "[^"]++", line \d')
_OTHER_FRAME = re.compile(r"\s*+(?:at .*:\d++|--> [^\s:]++:\d|[\w./\\-]{1,300}\.\w{1,4}:\d++[: ])")
_STACK_FRAME = re.compile(r"\s++at .*:\d")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|node_modules|[/\\]lib[/\\]python|<frozen|node:|/pkg/mod/"
)
_WORDS = re.compile(r"\w")
_WARNING = re.compile(r"Warning: ")


def failures(result: Result) -> set[int]:
    lines = result.lines
    rows, errors = lines.shown, errors_among(lines.shown)
    first_places = {rows[at].strip(): at for at in reversed(lines.body) if rows[at] in errors}
    failing = sorted(at for row, at in first_places.items() if not row.startswith("Traceback"))
    verdicts = [at for at in lines.body[-15:] if VERDICT.search(rows[at])]
    ranked = [row for at in from_both_ends(failing) for row in (at, *_place_of(rows, at))]
    kept = {*verdicts[-2:], *within(FAILURES_ROOM, rows, ranked)}
    # It may say why in words that we do not know.
    if result.action.does.effect == "edits" and result.ending != "well":
        printed = _printed(result)
        kept |= {*printed[:1], *printed[-2:]}
    if result.ending == "badly" and not failing:
        kept |= within(PRINTED_ROOM, rows, from_both_ends(_printed(result)))
    return kept


def last_printed(result: Result) -> set[int]:
    printed = _printed(result)
    room = PRINTED_ROOM if result.kind == "unknown" and result.action.does.effect != "runs" else 0
    return {*printed[-LAST_LINES:], *within(room, result.lines.shown, from_both_ends(printed))}


def library_frames(rows: Sequence[str]) -> list[int]:
    """The lines of frames in a library that have such a frame on both sides. So the frame that
    the project called stays, and so does the one that raised."""
    found: list[int] = []
    before = last = None  # where the last two frames start, if both are a library's
    for at, row in enumerate(rows):
        is_frame = row[:1].isspace() and (_PYTHON_FRAME.match(row) or _STACK_FRAME.match(row))
        if is_frame and _LIBRARY.search(row):
            if before is not None and last is not None:
                found += range(last, at)
            before, last = last, at
        elif is_frame or not row.startswith("    "):
            before = last = None
    return found


def _printed(result: Result) -> list[int]:
    return [at for at in result.lines.body if _WORDS.search(result.lines.shown[at])]


def _place_of(rows: Sequence[str], error: int) -> list[int]:
    """The innermost frame in the project's own code: above a Python error, below most others."""
    for at in range(error - 1, max(error - 200, -1), -1):
        if _PYTHON_FRAME.match(rows[at]) and not _LIBRARY.search(rows[at]):
            return [at, at + 1]
        if not rows[at].startswith((" ", "\t")):
            break
    for at in range(error + 1, min(error + 12, len(rows))):
        if _OTHER_FRAME.match(rows[at]) and not _LIBRARY.search(rows[at]):
            return [] if _WARNING.search(rows[at]) else [at]
    return []
