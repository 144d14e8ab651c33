"""A collection's folder: opening it, and its settings."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ovczsl.errors import OvczslError
from ovczsl.files import new_folder
from ovczsl.formats.collection import DATABASE_NAME, open_collection
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class Settings:
    """`model` is that of the last update. `removals` tells searches that some vectors in their memory are gone."""

    model: str
    encoder: dict[str, Any]
    removals: int = 0
    id_column: str | None = None
    columns: list[str] = field(default_factory=list)
    vocabulary: dict[str, Any] | None = None

    @classmethod
    def of(cls, database: Database) -> "Settings":
        return cls(**{name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")})

    def write(self, database: Database) -> None:
        rows = [(name, json.dumps(value)) for name, value in vars(self).items()]
        database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    @property
    def words(self) -> Vocabulary | None:
        """The vocabulary whose things the collection holds."""
        return Vocabulary.load(self.vocabulary) if self.vocabulary else None


def is_collection(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path, DATABASE_NAME).expanduser().is_file()


def require_collection(path: Path) -> None:
    if not is_collection(path):
        raise OvczslError(f"There is no collection at {path}. Make one with `ovczsl index PHOTOS --out {path}`.")


class Store:
    """Each use has a connection of its own, so threads and processes share it freely."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def create(self, settings: Settings) -> None:
        with new_folder(self.folder) as staging, open_collection(staging, create=True) as database, database:
            settings.write(database)

    def settings(self) -> Settings:
        with self.reading() as database:
            return Settings.of(database)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """It sees one state of the collection, whatever an update does meanwhile."""
        with open_collection(self.folder) as database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """A `with` block on the database is one transaction."""
        try:
            with FileLock(self.folder / "update.lock", timeout=0), open_collection(self.folder) as database:
                database.execute("PRAGMA synchronous = NORMAL")
                yield database
        except Timeout:
            raise OvczslError(f"Another run is updating {self.folder}. Wait for it.") from None
        except OSError as error:
            raise OvczslError(f"Cannot update {self.folder}: {error}. Check the disk space and permissions.") from error
