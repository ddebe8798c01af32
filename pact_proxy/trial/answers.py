"""Keeps each answer and its cost on disk, so that a trial can resume."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from threading import Lock

from pact_proxy.dialects.base import Json

FILE = "trial-answers.sqlite"


class Answers:
    """A call is booked at its worst cost before it is made, so one that a kill cuts off counts."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE
        self.path.touch(mode=0o600)  # answers quote the logs
        self._lock = Lock()
        self._db = sqlite3.connect(
            self.path, timeout=30, isolation_level=None, check_same_thread=False
        )
        self._db.executescript(
            "CREATE TABLE IF NOT EXISTS calls "
            "(id INTEGER PRIMARY KEY, key TEXT NOT NULL, cost REAL NOT NULL, response TEXT);"
            "CREATE INDEX IF NOT EXISTS by_key ON calls (key)"
        )

    def get(self, key: str) -> Json | None:
        query = "SELECT response FROM calls WHERE key = ? AND response IS NOT NULL ORDER BY id"
        with self._lock:
            row = self._db.execute(query, (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def cost_of(self, keys: Iterable[str]) -> float:
        query = "SELECT total(cost) FROM calls WHERE key IN (SELECT value FROM json_each(?))"
        with self._lock:
            return float(self._db.execute(query, (json.dumps(list(keys)),)).fetchone()[0])

    def book(self, key: str, cost: float) -> int:
        query = "INSERT INTO calls (key, cost) VALUES (?, ?)"
        with self._lock:
            return self._db.execute(query, (key, cost)).lastrowid or 0

    def settle(self, call: int, cost: float, response: Json | None) -> None:
        query = "UPDATE calls SET cost = ?, response = ? WHERE id = ?"
        with self._lock:
            self._db.execute(query, (cost, response and json.dumps(response), call))

    def close(self) -> None:
        with self._lock:
            self._db.close()
