"""Vectors kept on disk between runs, in a capped SQLite file that several processes can share."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.errors import OvczslError
from ovczsl.files import cache_root
from ovczsl.progress import log

_DEFAULT_CAP_MB = 1024
# Marking a row as used costs a write, so it is done at most this often.
_TOUCH_SECONDS = 3600
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, used REAL, checksum INTEGER, vector BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON vectors (used);
"""


def cache_path(kind: str) -> Path:
    return cache_root() / f"{kind}-v1.sqlite"


def cap_in_bytes() -> int:
    setting = os.environ.get("OVCZSL_CACHE_MB") or str(_DEFAULT_CAP_MB)
    if not setting.isdecimal():
        raise OvczslError(f"OVCZSL_CACHE_MB is {setting!r}. Set it to a whole number of megabytes.")
    return int(setting) * 2**20


class VectorCache:
    """The vectors of one encoder, named by `fingerprint`. A broken cache costs time but never an answer."""

    def __init__(self, kind: str, fingerprint: str) -> None:
        self._path = cache_path(kind)
        self._cap = cap_in_bytes()
        self._prefix = f"{fingerprint}:"
        self._warned = False

    def get(self, keys: Sequence[str]) -> dict[str, Vectors]:
        found: dict[str, Vectors] = {}

        def read(database: sqlite3.Connection) -> None:
            now, stale = time.time(), []
            for key in keys:
                stored_key = self._prefix + key
                row = database.execute(
                    "SELECT used, checksum, vector FROM vectors WHERE key = ?", [stored_key]
                ).fetchone()
                if row and isinstance(row[2], bytes) and row[1] == _checksum(stored_key, row[2]):
                    found[key] = np.frombuffer(row[2], dtype="<f4")
                    if not isinstance(row[0], float) or now - row[0] > _TOUCH_SECONDS:
                        stale.append((now, stored_key))
            database.executemany("UPDATE vectors SET used = ? WHERE key = ?", stale)

        self._transact(read)
        return found

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        blobs = {self._prefix + key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}

        def write(database: sqlite3.Connection) -> None:
            rows = [(key, time.time(), _checksum(key, blob), blob) for key, blob in blobs.items()]
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
            evict = "DELETE FROM vectors WHERE rowid IN (SELECT rowid FROM vectors ORDER BY used LIMIT 16)"
            while _bytes_in_use(database) > self._cap and database.execute(evict).rowcount:
                pass

        self._transact(write)

    def _transact(self, work: Callable[[sqlite3.Connection], None], may_rebuild: bool = True) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                # Rows carry checksums and can be made again, so they are not worth a wait for the disk.
                database.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
                work(database)
        except (sqlite3.Error, OSError) as error:
            # SQLite reports a damaged file as this very class, and a locked or full disk as a subclass.
            if may_rebuild and type(error) is sqlite3.DatabaseError and os.access(self._path.parent, os.W_OK):
                log.warning(f"The cache {self._path} is damaged; rebuilding it")
                self._path.unlink(missing_ok=True)
                self._transact(work, may_rebuild=False)
            elif not self._warned:
                self._warned = True
                log.warning(
                    f"Working without the cache {self._path} ({error}). Delete it, or set OVCZSL_CACHE elsewhere."
                )


def _checksum(key: str, blob: bytes) -> int:
    return zlib.crc32(blob, zlib.crc32(key.encode()))


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
