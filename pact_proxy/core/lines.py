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
_ERROR_HINT = re.compile(
    r"rror|xception|RROR|FA[IT]|E  |fa[it]|panic|ERR!|Traceback|No |not f|enied|fault"
)


class Line(NamedTuple):
    shown: str
    content: str  # without the line number
    number: int | None


def split(output: str) -> list[Line]:
    if "\x1b" in output:
        output = _TERMINAL_CODE.sub("", output)
    rows = output.split("\n")
    if "\r" in output:
        rows = [_last_frame(row) for row in rows]
    matches = [_NUMBERED.match(row) for row in rows]
    numbers = [-2, *(int(match[1]) if match else -2 for match in matches), -2]
    lines = []
    for at, (row, match) in enumerate(zip(rows, matches, strict=True)):
        before, number, after = numbers[at : at + 3]
        # A lone number may be a value. Only one that counts up with a neighbour numbers a line.
        if match and (before == number - 1 or after == number + 1):
            lines.append(Line(row.lstrip(" "), row[match.end() :], number))
        else:
            lines.append(Line(row, row, None))
    return lines


def is_error(line: str) -> bool:
    return bool(_ERROR_HINT.search(line) and _ERROR.search(line))


def _last_frame(row: str) -> str:
    """A progress bar redraws itself after each carriage return. A CRLF ending is kept."""
    earlier, _, _ = row.rstrip("\r").rpartition("\r")
    return row[len(earlier) + 1 :] if "%" in earlier else row
