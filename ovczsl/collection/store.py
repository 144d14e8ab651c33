"""A collection's folder: opening it, and its settings."""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_type_hints

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from ovczsl.collection import connections
from ovczsl.errors import OvczslError
from ovczsl.files import new_folder
from ovczsl.formats.collection import DATABASE_NAME
from ovczsl.formats.folder.manifest import EncoderRecord
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key

# Of a row of `photos`. Any other that has a content is set aside.
CAN_BE_FOUND = "(content IS NOT NULL AND place IS NOT NULL AND error IS NULL)"
IS_LABELLED = "(number IN (SELECT photo FROM labels))"


@dataclass(frozen=True)
class Settings:
    """`model` is that of the last update. `finder` and `detector` are the last that an update was given.

    `identity` is the collection's own for life. `edition` is drawn anew when its vectors change, so even two copies
    that went different ways have different ones. `lacks` says that there is no whole state to answer from yet.
    """

    model: str
    encoder: dict[str, Any]
    identity: str
    edition: str
    index_name: str
    id_column: str | None
    columns: list[str]
    vocabulary: dict[str, Any] | None
    lacks: Literal["photos", "things"] | None
    finder: str = "auto"
    detector: str | None = None

    @classmethod
    def new(cls, model: str, encoder: dict[str, Any]) -> "Settings":
        identity = uuid.uuid4().hex
        return cls(model, encoder, identity, identity, f"index-{identity}", None, [], None, None)

    @classmethod
    def of(cls, database: Database) -> "Settings":
        stored = dict(database.execute("SELECT * FROM settings"))
        values = {}
        for name, adapter in _ADAPTERS.items():
            try:
                values[name] = adapter.validate_json(stored.get(name, ""))
                if name == "encoder":
                    EncoderRecord.model_validate(values[name])
            except ValidationError as error:
                raise sqlite3.DatabaseError(f"its setting {name!r} is damaged") from error
        return cls(**values)

    def check_is_whole(self, folder: Path, with_things: bool = False) -> None:
        if self.lacks == "photos" or (self.lacks and with_things):
            raise OvczslError(
                f"{folder} does not have all its {self.lacks} yet. Wait for `ovczsl index`, or run it again."
            )

    def write(self, database: Database) -> None:
        rows = [(name, json.dumps(value)) for name, value in vars(self).items()]
        database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    @property
    def words(self) -> Vocabulary | None:
        """The vocabulary whose things the collection holds."""
        return Vocabulary.load(self.vocabulary) if self.vocabulary else None

    @property
    def sought(self) -> frozenset[str]:
        """The keys of its objects."""
        words = self.words
        return frozenset(map(word_key, words.objects if words else ()))


_ADAPTERS: dict[str, TypeAdapter[Any]] = {name: TypeAdapter(kind) for name, kind in get_type_hints(Settings).items()}


def listing_edition(database: Database) -> str | None:
    """It is drawn anew when an update changes any photo's row, even if no vector changes."""
    value: str | None = database.execute("SELECT max(value) FROM settings WHERE name = 'listing'").fetchone()[0]
    return value


def renew_listing(database: Database) -> None:
    database.execute("INSERT OR REPLACE INTO settings VALUES ('listing', ?)", [json.dumps(uuid.uuid4().hex)])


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
        with new_folder(self.folder) as staging:
            connections.create(staging)
            with connections.writing(staging) as database, database:
                settings.write(database)

    def settings(self) -> Settings:
        with self.reading() as database:
            return Settings.of(database)

    def reading(self) -> AbstractContextManager[Database]:
        """It sees one state of the collection, whatever an update does meanwhile."""
        return connections.reading(self.folder)

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """A `with` block on the database is one transaction."""
        require_collection(self.folder)  # The lock would make the folder.
        try:
            with FileLock(self.folder / "update.lock", timeout=0), connections.writing(self.folder) as database:
                yield database
        except Timeout:
            raise OvczslError(f"Another run is updating {self.folder}. Wait for it.") from None
        except OSError as error:
            raise OvczslError(f"Cannot update {self.folder}: {error}. Check the disk space and permissions.") from error
