"""Tool output as lines: their numbers, their errors, and the noise that a terminal would hide."""

import re
from typing import NamedTuple

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_NUMBERED = re.compile(r" *+(\d{1,9})[\t:→]")
_ERROR = re.compile(
    r"^\s*+(?:[\w.]{0,80}(?:Error|Exception)(?::|$)|E {2,}|(?:FAILED|FAIL|ERRORS?|FATAL)\b"
    r"|(?:fatal|panic|error)[:\[]|--- FAIL|npm ERR!|Traceback \(most)"
    r"|: (?:fatal )?error\b| (?:FAILED|ERROR)\b|No such file or directory|command not found"
    r"|Permission denied|Segmentation fault|panicked at|\b[1-9]\d{0,6} failed\b"
    r"|No replacement was performed"
)
# Every error holds one of these, and to look for them is much faster than the pattern.
_ERROR_HINTS = (
    *("rror", "Exception", "ERR", "FA", "E  ", "fatal", "failed", "panic", "Traceback"),
    *("No ", "not found", "denied", "n fault"),
)


class Lines(NamedTuple):
    """In columns: an object for each line would keep the garbage collector busy."""

    shown: list[str]
    contents: list[str]  # without the line numbers
    numbers: list[int | None]
    # Of the spaces before the numbers. None unless those are all that `shown` leaves out.
    padding_tokens: int | None = None


def split(output: str) -> Lines:
    is_plain = "\x1b" not in output and "\r" not in output
    if "\x1b" in output:
        output = _TERMINAL_CODE.sub("", output)
    rows = output.split("\n")
    if "\r" in output:
        rows = [_last_frame(row) for row in rows]
    matches = list(map(_NUMBERED.match, rows))
    if not any(matches):
        return Lines(rows, rows, [None] * len(rows))
    found = [-2, *[int(match[1]) if match else -2 for match in matches], -2]
    # A lone number may be a value. Only one that counts up with a neighbour numbers a line.
    numbers = [
        number if before == number - 1 or after == number + 1 else None
        for before, number, after in zip(found, found[1:], found[2:], strict=False)
    ]
    shown, contents, padding_tokens = rows.copy(), rows, 0
    for at, match in enumerate(matches):
        if match and numbers[at] is not None:
            row, padding = rows[at], match.start(1)
            shown[at], contents[at] = row[padding:], row[match.end() :]
            padding_tokens += padding if padding < 2 else 2  # the last space, and all before it
    return Lines(shown, contents, numbers, padding_tokens if is_plain else None)


def errors_among(rows: list[str]) -> set[str]:
    text = "\n".join(rows)
    suspects = {row for hint in _ERROR_HINTS if hint in text for row in rows if hint in row}
    return set(filter(_ERROR.search, suspects))


def _last_frame(row: str) -> str:
    """A progress bar redraws itself after each carriage return. A CRLF ending is kept."""
    earlier, _, _ = row.rstrip("\r").rpartition("\r")
    return row[len(earlier) + 1 :] if "%" in earlier else row
