"""What SQLite leaves in its files."""

import random

from pact_proxy.store.base import Put, Remove
from pact_proxy.store.sqlite_backend import SqliteBackend


def test_erasing_takes_the_copies_of_rows_that_moved_between_pages(tmp_path):
    backend, chance = SqliteBackend(tmp_path / "store.sqlite"), random.Random(3)
    words = [chance.randbytes(12).hex() for _ in range(200)]
    for turn in range(3000):
        word = chance.choice(words)
        text = word.encode() * chance.choice([2, 5, 10, 40, 200])
        backend.apply([Put(f"text:{word}", {f"turn:{turn}": text})])

    # Removing some makes the rows of others move.
    for word in words[:150]:
        backend.apply([Remove(f"text:{word}")])
    backend.erase_removed()

    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [word for word in words if word.encode() in on_disk] == words[150:]
