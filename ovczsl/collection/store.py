"""A collection's folder and its SQLite file. `docs/collections.md` defines the format."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ovczsl.errors import OvczslError
from ovczsl.files import new_folder

FORMAT_VERSION = 1
DATABASE_NAME = "collection.sqlite"
# Five vectors of 768 numbers fill a page of this size. Numbers are never used twice, so an old index stays true.
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA journal_mode = WAL;
PRAGMA user_version = {FORMAT_VERSION};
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

Database = sqlite3.Connection


def is_collection(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path, DATABASE_NAME).expanduser().is_file()


def require_collection(path: Path) -> None:
    if not is_collection(path):
        raise OvczslError(f"There is no collection at {path}. Make one with `ovczsl index PHOTOS --out {path}`.")


def settings_of(database: Database) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}


def put_settings(database: Database, **settings: object) -> None:
    rows = [(name, json.dumps(value)) for name, value in settings.items()]
    database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)


def count_removal(database: Database) -> None:
    """Tells searches that some vectors in their memory are gone."""
    database.execute("UPDATE settings SET value = value + 1 WHERE name = 'removals'")


class Store:
    """Each use has a connection of its own, so threads and processes share it freely."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, **settings: object) -> None:
        with (
            self._clear_errors(),
            new_folder(self.folder) as staging,
            closing(sqlite3.connect(staging / DATABASE_NAME)) as database,
            database,
        ):
            database.executescript(_SCHEMA)
            put_settings(database, removals=0, id_column=None, columns=[], vocabulary=None, **settings)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """It sees one state of the collection, whatever an update does meanwhile."""
        with self._connected() as database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """A `with` block on the database is one transaction."""
        try:
            with FileLock(self.folder / "update.lock", timeout=0), self._connected() as database:
                database.execute("PRAGMA synchronous = NORMAL")
                yield database
        except Timeout:
            raise OvczslError(f"Another run is updating {self.folder}. Wait for it.") from None
        except OSError as error:
            raise OvczslError(f"Cannot update {self.folder}: {error}. Check the disk space and permissions.") from error

    @contextmanager
    def _connected(self) -> Iterator[Database]:
        # Otherwise SQLite would have to make files beside it, even to read.
        mode = "mode=rw" if os.access(self.folder, os.W_OK) else "immutable=1"
        address = f"{(self.folder / DATABASE_NAME).as_uri()}?{mode}"
        with self._clear_errors(), closing(sqlite3.connect(address, timeout=60, uri=True)) as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise OvczslError(f"{self.folder} has format version {version}. Upgrade ovczsl to open it.")
            yield database

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise OvczslError(
                f"Cannot use the collection {self.folder}: {error}. Check the disk space and permissions, and run the "
                "command again. If the file is damaged, index into a new folder."
            ) from error
