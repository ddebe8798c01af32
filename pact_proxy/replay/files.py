"""From paths to JSON records: folders, gzip, one document, JSON Lines, or JSON amid log lines."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pact_proxy.replay.recorded import Refused

MAX_BYTES = 2**29
MAX_DAMAGED = 100
SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".log")

_ROTATED = re.compile(r"(?:\.\d+)?(?:\.gz)?$")  # as in `litellm.log.2.gz`
_OPENING = r'(?=\{\s*+(?:"|\Z)|\[\s*+[{\[])'
_NEXT = re.compile(rf"[\s\ufeff]*+{_OPENING}")
# After other text, a record starts in the first column. An indented brace is inside one.
_LATER = re.compile(rf"[\r\n]\ufeff?{_OPENING}")
_decode = json.JSONDecoder().raw_decode


def logs_in(folder: Path) -> list[Path]:
    """At any depth, with `2.json` before `10.json`."""
    found = (p for p in folder.rglob("*") if _ROTATED.sub("", p.name.lower()).endswith(SUFFIXES))
    return sorted(
        (path for path in found if path.is_file() and not path.name.startswith("._")),
        key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)),
    )


def text_of(path: Path) -> str:
    too_large = Refused(f"it is over {MAX_BYTES >> 20} MiB, which is the limit; split it")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.open(file) if zipped else file).read(MAX_BYTES + 1)  # noqa: SIM115
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Refused(f"its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise Refused(str(error.strerror).lower()) from None
    if len(data) > MAX_BYTES:
        raise too_large
    return data.decode(json.detect_encoding(data), errors="replace")


def records_in(text: str, damaged: Callable[[str], None]) -> Iterator[tuple[int, Any]]:
    """Each JSON value, with the line on which it starts."""
    at = counted = failures = 0
    line = 1
    while found := _NEXT.match(text, at) or _LATER.search(text, at):
        start = found.end()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, at = _decode(text, start)
        except (RecursionError, ValueError) as error:
            failures += 1
            if failures > MAX_DAMAGED:
                raise Refused(f"over {MAX_DAMAGED} records are not valid JSON") from None
            damaged(_damage(error, line))
            end_of_line = text.find("\n", start)
            resumed = _LATER.search(text, end_of_line) if end_of_line >= 0 else None
            at = resumed.start() if resumed else len(text)
        else:
            yield line, value


def _damage(error: Exception, line: int) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"line {line}: the JSON is nested too deeply, or has an endless number"
    if error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip()):
        return f"line {line}: the JSON that starts here is cut short"
    return f"line {error.lineno}: not valid JSON at column {error.colno} ({error.msg})"
