"""A collection's SQLite file. `docs/collections.md` defines the format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovczsl.formats.sqlite import Database, Step, connected, upgrade, version_of

DATABASE_NAME = "collection.sqlite"
# Numbers are never used twice, so an old search index stays true.
_VERSION_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE photos (
    place INTEGER PRIMARY KEY, id TEXT, name BLOB, path BLOB, size INTEGER, time INTEGER, cells TEXT,
    content INTEGER, is_waiting INTEGER, error TEXT
);
CREATE INDEX photos_by_content ON photos (content);
CREATE TABLE contents (number INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, size INTEGER, objects TEXT);
CREATE TABLE vectors (number INTEGER PRIMARY KEY, vector BLOB);
CREATE TABLE things (
    number INTEGER PRIMARY KEY AUTOINCREMENT, content INTEGER, object TEXT, score REAL, box TEXT, vector BLOB
);
CREATE INDEX things_by_content ON things (content);
CREATE INDEX things_by_object ON things (object);
"""
STEPS: list[Step] = [_VERSION_1]


@contextmanager
def open_collection(folder: Path, create: bool = False) -> Iterator[Database]:
    # Without `immutable`, SQLite would have to make files beside it, even to read.
    mode = "mode=rwc" if create else "mode=rw" if os.access(folder, os.W_OK) else "immutable=1"
    with connected(folder / DATABASE_NAME, mode, 60, "index into a new folder") as database:
        if create:
            # Five vectors of 768 numbers fill a page of this size.
            database.executescript("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;")
        # A file without a version is not ours to write to.
        if create or version_of(database):
            upgrade(database, STEPS, folder)
        yield database
