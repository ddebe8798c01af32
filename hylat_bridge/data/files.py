"""Reads JSON and JSON Lines files, gzipped or not."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hylat_bridge.errors import InputError, describe

Row = TypeVar("Row", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as f:
            return str(f.read())
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    except (OSError, EOFError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def read_json(path: Path) -> list[tuple[int, Any]]:
    """Each value with its line number. A file not named `.jsonl` is one value."""
    text = read_text(path)
    values = []
    for number, line in enumerate(text.split("\n") if ".jsonl" in path.suffixes else [text], 1):
        try:
            if line.strip():
                values.append((number, json.loads(line)))
        except json.JSONDecodeError as error:
            place = f"{path}, line {number + error.lineno - 1}"
            raise InputError(f"{place}: not JSON ({error.msg})") from error
    return values


def read_rows(path: Path, kind: type[Row]) -> list[Row]:
    rows = []
    for number, value in read_json(path):
        try:
            rows.append(kind.model_validate(value))
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {describe(error.errors())}") from error
    if not rows:
        raise InputError(f"{path} is empty")
    return rows


def write_rows(path: Path, rows: Iterable[BaseModel]) -> None:
    path.write_text("".join(row.model_dump_json() + "\n" for row in rows), encoding="utf-8")


def expand(paths: Iterable[Path], *patterns: str) -> list[Path]:
    """The files among `paths`, and those in its folders that match a pattern."""
    files = []
    for path in paths:
        found = sorted(f for p in patterns for f in path.glob(p)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no file named {' or '.join(patterns)}")
        files += found
    return files
