"""The storage interface: named tables of fields, each table with its own expiry."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class StoreDown(Exception):
    """The store did not answer."""


class StoreRefused(StoreDown):
    """The store answered, but is full, read-only or holds something else under that name."""


class Put(NamedTuple):
    table: str
    fields: dict[str, bytes]
    ttl: float | None = None  # seconds from now; None keeps the table for good


class Add(NamedTuple):
    table: str
    amounts: dict[str, float]
    ttl: float | None = None


class Remove(NamedTuple):
    table: str
    fields: Sequence[str] | None = None  # None removes the table


Change = Put | Add | Remove


class Backend(Protocol):
    def read(self, table: str, fields: Sequence[str] | None = None) -> dict[str, bytes]:
        """Those of `fields` that exist, or the whole table."""

    def read_tables(self, tables: Sequence[str]) -> list[dict[str, bytes]]: ...

    def field_names(self, table: str) -> set[str]: ...

    def claim(self, put: Put) -> dict[str, bytes]:
        """Write each field unless it exists, and return the values that stand."""

    def increment(self, table: str, field: str, ttl: float) -> int: ...

    def apply(self, changes: Sequence[Change]) -> None:
        """All or none, as others see it."""

    def free_expired(self) -> None: ...
