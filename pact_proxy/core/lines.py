"""Tool output as lines: their numbers, their errors and places, and the JSON that may wrap them."""

import json
import re
from collections.abc import Iterable, Sequence, Set
from itertools import filterfalse
from typing import NamedTuple

MAX_LINE = 160  # characters of a line that an excerpt keeps

_ERROR = re.compile(
    r"^\s*+(?:[\w.]{0,80}(?:Error|Exception)(?::|$)|E {2,}|(?:FAILED|FAIL|ERRORS?|FATAL)\b"
    r"|(?:fatal|panic|error)[:\[]|--- FAIL|npm ERR!|npm error|not ok \d|Traceback \(most|[✗✕✖❌●]"
    r"|E: |CONFLICT \(|! \[(?:remote )?rejected|Killed$|ld: |Unhandled |HTTP/[\d.]++ [45]\d\d)"
    r"|: (?:fatal )?error\b|[ \[](?:FAILED|FAIL|ERROR|FATAL)\b|No such file or directory"
    r"|command not found|[Pp]ermission denied|Segmentation fault|panicked at"
    r"|\b[1-9]\d{0,6} failed\b|\b[Ff]ailed(?: to |:)|\b[Ee]rror: |\btimed out\b"
    r"|: \*\*\* |\(core dumped\)|Access is denied|patch does not apply"
)
# Every error holds one of these, and to look for them is much faster than the pattern.
_ERROR_HINTS = (
    *("rror", "Exception", "ERR", "FA", "E  ", "fatal", "ailed", "panic", "Traceback"),
    *("No such", "not ", "denied", "n fault", "timed out", *"✗✕✖❌●"),
    *("E: ", "CONFLICT", "rejected", "Killed", "ld: ", "Unhandled", "HTTP/", "*** ", "dumped"),
)
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")  # stays in an unknown program's output
VERDICT = re.compile(
    r"\b\d{1,7} (?:passed|failed|passing|failing)\b|^(?:OK|FAILED|PASS|FAIL)(?:$| \()|^Ran \d"
    r"|^test result:|^Tests?(?: Suites| run)?: +\d|^BUILD (?:SUCCESS|FAIL)"
)
# A search's hit is `file:12:text`, and its context `file-13-text`. Either part may be missing: a
# search of one file names none, and numbers are an option.
FILE = re.compile(r"(?!\d{1,300}+:)(?:[A-Z]:)?[^\s:]{1,300}+:")
PLACE = re.compile(rf"({FILE.pattern})?(\d{{1,9}}):")
IN_A_FILE = re.compile(r"(?:[A-Z]:)?[^\s:]{1,300}?\.\w{1,8}[:-]\d++[:-]")  # a hit, or its context


class Lines(NamedTuple):
    """In columns: an object for each line would keep the garbage collector busy."""

    shown: Sequence[str]  # without the noise that the tool is known to add
    contents: Sequence[str]  # also without the line numbers
    numbers: Sequence[int | None]
    frame: frozenset[int] = frozenset()  # the lines that the harness put around the output
    envelope: tuple[str, str] | None = None  # the JSON before and after the string that holds them

    @property
    def body(self) -> list[int]:
        """The lines that the tool itself printed."""
        return list(filterfalse(self.frame.__contains__, range(len(self.shown))))

    @property
    def printed(self) -> dict[int, str]:
        """Those of them that are not blank, by place and stripped."""
        return {at: row for at in self.body if (row := self.shown[at].strip())}

    @property
    def texts(self) -> set[str]:
        """What the body says, whatever its order and indentation."""
        rows = map(self.contents.__getitem__, self.body) if self.frame else self.contents
        return set(map(str.strip, rows)) - {""}

    def text_of(self, rows: Sequence[str]) -> str:
        """The entry's text with `rows` in place of its lines."""
        text = "\n".join(rows)
        if not self.envelope:
            return text
        string = json.dumps(text, ensure_ascii=False)
        return f"{self.envelope[0]}{string}{self.envelope[1]}"


def plain(text: str) -> Lines:
    rows = tuple(text.split("\n"))
    return Lines(rows, rows, (None,) * len(rows))


def errors_among(rows: Sequence[str]) -> set[str]:
    text = "\n".join(rows)
    suspects = {row for hint in _ERROR_HINTS if hint in text for row in rows if hint in row}
    return {row for row in suspects if _ERROR.search(TERMINAL_CODE.sub("", row))}


def covers(new: Set[str], old: Set[str], share: float) -> bool:
    """Whether the new lines repeat at least this share of the old ones."""
    return len(old & new) >= share * len(old) > 0


def within(room: float, rows: Sequence[str], *ranks: Iterable[int]) -> set[int]:
    """Takes lines in order of worth, until there is no room."""
    chosen: set[int] = set()
    for rank in ranks:
        for at in rank:
            if at not in chosen:
                room -= min(len(rows[at]), MAX_LINE) + 1
                if room < 0:
                    return chosen
                chosen.add(at)
    return chosen


def from_both_ends(found: Sequence[int]) -> list[int]:
    return [at for pair in zip(reversed(found), found, strict=True) for at in pair]
