"""A job's progress: an SQLite file beside the output, from which a killed job goes on."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError
from ovczsl.inputs.sources import Listed

FORMAT_VERSION = 3
_PAGE = 256
# The lock keeps a second run out, and lets the write-ahead log work on a network drive.
_LOCK = "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;"
# Each run lists the photos anew. Earlier versions differ in that table, and have no stamps.
_SETUP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS job (setting TEXT PRIMARY KEY, value TEXT);
DROP TABLE IF EXISTS listed;
CREATE TABLE listed (name BLOB, path BLOB, place INTEGER, carried TEXT, stamp TEXT, PRIMARY KEY (path, carried));
CREATE INDEX in_order ON listed (place, path);
CREATE TABLE IF NOT EXISTS tagged (path BLOB PRIMARY KEY, tags TEXT);
CREATE TABLE IF NOT EXISTS stamps (path BLOB PRIMARY KEY, stamp TEXT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_FORGET = """
DELETE FROM tagged WHERE json_extract(tags, '$.error') IS NOT NULL
OR path IN (SELECT path FROM listed JOIN stamps USING (path) WHERE listed.stamp != stamps.stamp)
"""


class Journal:
    """Paths are kept as bytes, because not every file name is text. Tags are kept as JSON.

    With a known object, `path` holds the key that has both.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def list_anew(self, photos: Iterable[tuple[Listed, str]]) -> int:
        """Returns how many of them repeat an earlier one.

        Each comes with a stamp that changes with its file. Such a photo is tagged again, and so is one that failed.
        """
        repeats = 0
        with self._database as database:
            for (name, path, place, carried), stamp in photos:
                row = os.fsencode(name), os.fsencode(path), place, json.dumps(carried), stamp
                repeats += not database.execute("INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?)", row).rowcount
            database.execute(_FORGET)
            database.execute("INSERT OR REPLACE INTO stamps SELECT path, stamp FROM listed")
        return repeats

    def counts(self) -> tuple[int, int]:
        """Of the listed photos, and of those among them that are tagged."""
        query = "SELECT count(*), count(tags) FROM listed LEFT JOIN tagged USING (path)"
        listed, tagged = self._database.execute(query).fetchone()
        return listed, tagged

    def settings(self) -> dict[str, str]:
        """Those of the photos tagged so far."""
        return dict(self._database.execute("SELECT * FROM job WHERE EXISTS (SELECT 1 FROM tagged)"))

    def keep_settings(self, settings: dict[str, str]) -> None:
        with self._database as database:
            database.execute("DELETE FROM job")
            database.executemany("INSERT INTO job VALUES (?, ?)", settings.items())

    def waiting(self) -> Iterator[str]:
        query = """
            SELECT place, path FROM listed WHERE (place, path) > (?, ?) AND path NOT IN (SELECT path FROM tagged)
            ORDER BY place, path LIMIT ?
        """
        page = [(-1, b"")]
        while page := self._database.execute(query, (*page[-1], _PAGE)).fetchall():
            yield from (os.fsdecode(path) for _, path in page)

    def record(self, path: str, tags: str) -> None:
        with self._database as database:
            database.execute("INSERT OR IGNORE INTO tagged VALUES (?, ?)", (os.fsencode(path), tags))

    def rows(self) -> Iterator[dict[str, Any]]:
        query = "SELECT name, carried, tags FROM listed CROSS JOIN tagged USING (path) ORDER BY place, path"
        for name, carried, tags in self._database.execute(query):
            yield {"image": name.decode(errors="backslashreplace"), **json.loads(carried), **json.loads(tags)}


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """It is removed when the block succeeds, or fails before any photo is tagged."""
    is_needed = True
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_LOCK)
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise OvczslError(f"{path} has format version {version}. Upgrade ovczsl to go on with it.")
            database.executescript(_SETUP)
            try:
                yield Journal(database)
                is_needed = False
            finally:
                is_needed = is_needed and bool(database.execute("SELECT 1 FROM tagged").fetchone())
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise OvczslError(f"Another run is using {path}. Wait for it, or choose another output.") from error
        raise OvczslError(
            f"Cannot use {path}: {error}. Check the disk space and permissions or, if it is damaged, delete it."
        ) from error
    finally:
        if not is_needed:
            path.unlink(missing_ok=True)
