"""The store that needs no set-up: one file, for the processes of one machine."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pact_proxy.store.base import Add, Change, Put, StoreDown

_SCHEMA = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS tables (name TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS fields (
    name TEXT REFERENCES tables ON DELETE CASCADE, field TEXT, value, PRIMARY KEY (name, field)
);
"""
_LIVE = "FROM fields JOIN tables USING (name) WHERE name = ? AND coalesce(expires > ?, 1)"
_AMONG = "field IN (SELECT value FROM json_each(?))"
_INSERT = "INSERT INTO fields VALUES (?, ?, ?) ON CONFLICT (name, field) DO"


class SqliteBackend:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, timeout=2, isolation_level=None, check_same_thread=False)
        with self._connection():
            self._db.executescript(_SCHEMA)

    def read(self, table: str, fields: Sequence[str] | None = None) -> dict[str, bytes]:
        query, values = f"SELECT field, CAST(value AS BLOB) {_LIVE}", [table, time.time()]
        if fields is not None:
            query, values = f"{query} AND {_AMONG}", [*values, json.dumps(list(fields))]
        with self._connection():
            return dict(self._db.execute(query, values))

    def read_tables(self, tables: Sequence[str]) -> list[dict[str, bytes]]:
        return [self.read(table) for table in tables]

    def field_names_of(self, tables: Sequence[str]) -> list[set[str]]:
        query, now = f"SELECT field {_LIVE}", time.time()
        with self._connection():
            return [{row[0] for row in self._db.execute(query, (table, now))} for table in tables]

    def claim(self, put: Put) -> dict[str, bytes]:
        with self._transaction():
            self._write(put, "NOTHING")
            return self.read(put.table, list(put.fields))

    def increment(self, table: str, field: str, ttl: float) -> int:
        with self._transaction():
            self._change(Add(table, {field: 1}, ttl))
            return int(self.read(table, [field])[field])

    def apply(self, changes: Sequence[Change]) -> None:
        with self._transaction():
            for change in changes:
                self._change(change)

    def free_expired(self) -> None:
        with self._connection():
            self._db.execute("DELETE FROM tables WHERE expires <= ?", (time.time(),))
            # The log would otherwise keep deleted text.
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def erase_removed(self) -> None:
        # `secure_delete` misses the copies that rows leave when they move between pages.
        with self._connection():
            self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def _change(self, change: Change) -> None:
        if isinstance(change, Put):
            self._write(change, "UPDATE SET value = excluded.value")
        elif isinstance(change, Add):
            self._write(change, "UPDATE SET value = value + excluded.value")
        elif change.fields is None:
            self._db.execute("DELETE FROM tables WHERE name = ?", (change.table,))
        else:
            among = change.table, json.dumps(list(change.fields))
            self._db.execute(f"DELETE FROM fields WHERE name = ? AND {_AMONG}", among)

    def _write(self, change: Put | Add, on_conflict: str) -> None:
        table, values, ttl = change
        now = time.time()
        self._db.execute("DELETE FROM tables WHERE name = ? AND expires <= ?", (table, now))
        self._db.execute(
            "INSERT INTO tables VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET expires = excluded.expires",
            (table, None if ttl is None else now + ttl),
        )
        self._db.executemany(f"{_INSERT} {on_conflict}", [(table, *v) for v in values.items()])

    @contextmanager
    def _connection(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise StoreDown(str(error)) from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._connection(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
