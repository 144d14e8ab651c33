"""Vectors kept on disk between runs, in a capped SQLite file that several processes can share."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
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
_SELECT = "SELECT used, checksum, vector FROM vectors WHERE key = ?"
_EVICT = "DELETE FROM vectors WHERE rowid IN (SELECT rowid FROM vectors ORDER BY used LIMIT 16)"
_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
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
        now = time.time()
        stale = []
        with self._forgiving(), self._transaction() as database:
            for key in keys:
                stored_key = self._prefix + key
                for used, checksum, blob in database.execute(_SELECT, [stored_key]):
                    if isinstance(blob, bytes) and checksum == _checksum(stored_key, blob):
                        found[key] = np.frombuffer(blob, dtype="<f4")
                        if not isinstance(used, float) or now - used > _TOUCH_SECONDS:
                            stale.append((now, stored_key))
            database.executemany("UPDATE vectors SET used = ? WHERE key = ?", stale)
        return found

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        blobs = {self._prefix + key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        rows = [(key, time.time(), _checksum(key, blob), blob) for key, blob in blobs.items()]
        with self._forgiving(), self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
            while database.execute(_BYTES_IN_USE).fetchone()[0] > self._cap and database.execute(_EVICT).rowcount:
                pass

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            # Rows carry checksums and can be made again, so they are not worth a wait for the disk.
            database.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            yield database

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            # SQLite reports a damaged file as this very class, and a locked or full disk as a subclass.
            if type(error) is sqlite3.DatabaseError and os.access(self._path.parent, os.W_OK):
                log.warning(f"The cache {self._path} is damaged; rebuilding it")
                self._path.unlink(missing_ok=True)
            elif not self._warned:
                self._warned = True
                advice = "Delete it, or set OVCZSL_CACHE elsewhere."
                log.warning(f"Working without the cache {self._path} ({error}). {advice}")


def _checksum(key: str, blob: bytes) -> int:
    return zlib.crc32(blob, zlib.crc32(key.encode()))
