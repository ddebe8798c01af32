"""Reads a result's text: its lines, less the noise that the tool is known to add, and how the
action ended."""

import re
from collections.abc import Sequence
from itertools import pairwise

import orjson

from pact_proxy.core.agents.profile import AgentProfile
from pact_proxy.core.facts import Ending, Meaning
from pact_proxy.core.lines import IN_A_FILE, PLACE, TERMINAL_CODE, VERDICT, Lines

FRAME_LINES = 8  # at each end
MIN_PAYLOAD = 0.6  # share of a JSON result that one string must take, to count as its output

# Only its colour tells the old text from the new that touches it.
_INLINE_DIFF = re.compile(
    r"\x1b\[[349]([12])m[^\x1b\s]++(?:\x1b\[0?m)?\x1b\[[349](?!\1)[12]m\w|\w\x1b\[4[12]m"
)
_SHARE = re.compile(r"(?<![^\s(\[|])(\d{1,3})(?:\.\d++)? ?%")
_LETTERS = re.compile(r"[^\W\d_]++")
_UNITS = frozenset("B kB KB MB GB KiB MiB GiB K M G bytes s m h it eta ETA".split())  # noqa: SIM905
_JSON_FIELD = re.compile(r'"((?:[^"\\]++|\\.)*+)"?(?:\s*+:\s*+("(?:[^"\\]++|\\.)*+"))?')
_PAYLOAD_KEYS = {"output", "stdout", "content", "result", "text"}

# A bare `exit 1` is a line of a script.
EXIT_LINE = re.compile(
    r"[\[(<*]{0,3}(?:(?:the )?(?:command|process|script|shell) (?:[a-z]++ ){0,2}\(?)?"
    r"(?:exit(?:ed)?(?: with)?(?: exit)?[ _-]?(?:code|status)|exited(?: with)?|(?<=[\[(])exit"
    r"|exit(?=[:=])|return[ _]?code|rc(?=[:=])|\$?lastexitcode)"
    r"[ :=>*]{1,4}(-?\d{1,10})(?:</\w++>|[.\])*]{0,3})",
    re.IGNORECASE,
)
_EXIT_IN_PASSING = re.compile(
    r"(?:exit(?:ed)?(?: with)?(?: non-zero)?(?: exit)?[ _-]?(?:code|status)|return[ _]?code)"
    r"[\"' :=>]{1,4}(-?[1-9]\d{0,9})",
    re.IGNORECASE,
)
_OPENS_WITH_FAILURE = re.compile(
    r"[\s<\[*]{0,9}(?:\w{0,12}[_ ]?error\b|failed\b|failure\b|could not |cannot |unable to "
    r"|denied\b|[\w ]{0,30}(?:timed out|failed)\b)",
    re.IGNORECASE,
)
_FAILING_VERDICT = re.compile(r"\b[1-9]\d{0,6} (?:fail(?:ed|ing)|errors?)\b|\bFAIL(?:ED|URE)?\b")
_CODE_KEYS = {"exitcode", "returncode", "exitstatus", "rc", "exit"}
_FAILED_STATES = {"error", "failed", "failure", "denied", "timeout", "blocked", "cancelled"}
END_LINES = 8
OWN_LINES = 3  # at the end, among which a harness that we do not know may give the code


def json_in(text: str) -> object:
    """The object or array that the text is, or None."""
    try:
        return orjson.loads(text) if text.lstrip(" \n").startswith(("{", "[")) else None
    except ValueError:
        return None


def lines_of(text: str, is_json: bool, does: Meaning, frames: tuple[str, ...]) -> Lines:
    envelope = None
    if is_json and (payload := _payload(text, does)):
        envelope, text = (
            (text[: payload.start(2)], text[payload.end(2) :]),
            orjson.loads(payload[2]),
        )
    rows = text.split("\n")
    if does.colours and ("\x1b" in text or "\r" in text):
        rows = [
            row if _INLINE_DIFF.search(row) else _last_drawn(TERMINAL_CODE.sub("", row))
            for row in rows
        ]
    frame = _frame(rows, frames)
    if not does.numbering:
        return Lines(shown := tuple(rows), shown, (None,) * len(rows), frame, envelope)
    return Lines(*_numbered(rows, does.numbering), frame, envelope)


def with_notes_as_frame(lines: Lines, notes: list[str]) -> tuple[Lines, tuple[str, ...]]:
    """A note that ends the output, on lines of its own, is the harness's. Also gives those."""
    text, frame = "\n".join(lines.shown).rstrip() if notes else "", set(lines.frame)
    closing: list[str] = []
    for note in reversed(notes):
        if text.endswith(f"\n{note}"):
            text = text.removesuffix(note).rstrip()
            frame.update(range(text.count("\n") + 1, len(lines.shown)))
            closing.insert(0, note)
    return lines._replace(frame=frozenset(frame)), tuple(closing)


def _payload(text: str, does: Meaning) -> re.Match[str] | None:
    # A JSON file that is shown as it is has no envelope, whatever its keys.
    if does.shows and all(file.path.endswith((".json", ".jsonl")) for file in does.shows):
        return None
    fields = (field for field in _JSON_FIELD.finditer(text) if field[1] in _PAYLOAD_KEYS)
    longest = max(fields, key=lambda field: len(field[2] or ""), default=None)
    return longest if longest and len(longest[2] or "") > MIN_PAYLOAD * len(text) else None


def _last_drawn(row: str) -> str:
    """A progress bar redraws itself after each carriage return. A drawing goes only if the next
    one has all its words, and a percentage that is no lower."""
    drawings = row.rstrip("\r").split("\r")
    kept = [old for old, new in pairwise(drawings) if old.strip() and not _is_redrawn(old, new)]
    return "\r".join([*kept, drawings[-1]]) + "\r" * row.endswith("\r")


def _is_redrawn(old: str, new: str) -> bool:
    before, after = _SHARE.search(old), _SHARE.search(new)
    if not before:
        return new.startswith(old)
    lost = set(_LETTERS.findall(old)) - _UNITS - set(_LETTERS.findall(new))
    return not lost and (not after or int(after[1]) >= int(before[1]))


def _frame(rows: list[str], frames: tuple[str, ...]) -> frozenset[int]:
    """The harness's lines, from each end inward."""
    found: set[int] = set()
    for order in (range(len(rows)), range(len(rows) - 1, -1, -1)):
        for step, at in enumerate(order[:FRAME_LINES], 1):
            row = rows[at].strip()
            if f"{row}\n".startswith(frames) or EXIT_LINE.fullmatch(row):
                found.update(order[:step])
            elif row:
                break
    return frozenset(found)


def _numbered(
    rows: list[str], numbering: str
) -> tuple[Sequence[str], Sequence[str], Sequence[int | None]]:
    # Claude Code has written both of these.
    separator = "[\t→]" if numbering == "\t" else re.escape(numbering.rstrip(" "))
    optional_space = " ?" if numbering.endswith(" ") else ""
    matches = list(map(re.compile(rf" *+(\d{{1,9}}){separator}{optional_space}").match, rows))
    found = [-2, *[int(match[1]) if match else -2 for match in matches], -2]
    # A lone number may be a value. Only one that counts up with a neighbour numbers a line.
    numbers = [
        number if before == number - 1 or after == number + 1 else None
        for before, number, after in zip(found, found[1:], found[2:], strict=False)
    ]
    shown, contents = rows.copy(), rows.copy()
    for at, match in enumerate(matches):
        if match and numbers[at] is not None:
            contents[at] = rows[at][match.end() :]
            if numbering == "\t":
                shown[at] = rows[at][match.start(1) :]
    return tuple(shown), tuple(contents), tuple(numbers)


def ending_of(
    lines: Lines, value: object, does: Meaning, flagged: bool, wording: AgentProfile
) -> tuple[Ending, int | None]:
    """Any sign of failure wins, and only a harness's own word is a success.

    `value` is the result as JSON, if it is that. The code is given only if it is surely the
    call's own: a script or a log may tell of another program's."""
    rows = lines.shown
    is_short = len(rows) <= 2 * END_LINES
    ends = [row.strip() for row in (rows if is_short else [*rows[:END_LINES], *rows[-END_LINES:]])]
    codes, verdicts = _in_json(value)
    stated = [int(found[1]) for row in ends if (found := EXIT_LINE.fullmatch(row))]
    if not codes:
        outer = [*rows[:1], *(rows[at] for at in lines.frame), *rows[-OWN_LINES:]]
        codes = [int(found[1]) for row in outer if (found := EXIT_LINE.fullmatch(row.strip()))]
        verdicts += [False] * (any(stated) and not does.shows)
    # The ends of a file are the file's own words, and so are a search's hits.
    if (does.kind, does.effect) == ("search", "reads"):
        ends = ["" if PLACE.match(row) or IN_A_FILE.match(row) else row for row in ends]
    said = "\n".join(row[:300] for row in (ends[:2] if does.shows else ends))
    failed = flagged or False in verdicts or any(codes) or any(f in said for f in wording.failure)
    if not does.shows:
        failed |= not codes and bool(_EXIT_IN_PASSING.search(said))
        failed |= any(map(_OPENS_WITH_FAILURE.match, ends[:1]))
    if does.effect != "reads":  # a pipe or a script hides the exit code of what failed in it
        failed |= any(VERDICT.search(row) and _FAILING_VERDICT.search(row) for row in ends)
        failed |= any(row.startswith("Traceback (most recent") for row in rows)
    opening = "\n".join(ends[:2])
    if does.effect == "edits" and any(phrase in opening for phrase in wording.edited):
        verdicts.append(True)
    code = codes[0] if len(set(codes)) == 1 else None
    return "badly" if failed else "well" if codes or verdicts else "unknown", code


def _in_json(value: object) -> tuple[list[int], list[bool]]:
    """The exit codes and the flags of success in a result's outer objects."""
    items = value if isinstance(value, list) else [value]
    objects = [item for item in items if isinstance(item, dict)]
    objects += [child for item in objects for child in item.values() if isinstance(child, dict)]
    codes, verdicts = [], []
    for name, field in (pair for item in objects for pair in item.items()):
        key = name.lower().replace("_", "")
        if key in _CODE_KEYS and re.fullmatch(r"-?\d{1,10}", str(field)):
            codes.append(int(field))
        elif key in ("success", "ok", "succeeded") and isinstance(field, bool):
            verdicts.append(field)
        elif (key in ("error", "errors", "iserror", "failed", "timedout") and field) or (
            key in ("status", "state") and str(field).lower() in _FAILED_STATES
        ):
            verdicts.append(False)
    return codes, verdicts
