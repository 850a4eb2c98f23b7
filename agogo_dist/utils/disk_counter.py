"""Counts and sums by key, in constant memory."""

import hashlib
import sqlite3
from collections.abc import Iterator
from typing import Any


class DiskCounter:
    """Backed by a temporary SQLite database, which spills to disk once its page cache is full."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE counts (key PRIMARY KEY, count, total) WITHOUT ROWID")

    def add(self, key: bytes, value: float = 0.0) -> None:
        self._database.execute(
            "INSERT INTO counts VALUES (?, 1, ?)"
            " ON CONFLICT (key) DO UPDATE SET count = count + 1, total = total + excluded.total",
            (_hash_key(key), value),
        )

    def get_totals(self) -> Iterator[tuple[int, float]]:
        """For each key, the count and the sum of its values."""
        return self._database.execute("SELECT count, total FROM counts")

    def __contains__(self, key: Any) -> bool:
        rows = self._database.execute("SELECT 1 FROM counts WHERE key = ?", (_hash_key(key),))
        return rows.fetchone() is not None

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM counts").fetchone()[0]

    def close(self) -> None:
        self._database.close()


def _hash_key(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=16).digest()
