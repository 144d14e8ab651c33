"""SQLite files whose `user_version` is the version of their format."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote

from ovczsl.errors import OvczslError

Database = sqlite3.Connection
# Statements that end in semicolons, or a function. Neither may commit.
Step = str | Callable[[Database], None]


@contextmanager
def connected(path: Path, mode: str, timeout: float, if_damaged: str) -> Iterator[Database]:
    """`mode` is the query of SQLite's URI. Whatever SQLite raises in the block becomes a clear error."""
    try:
        with closing(sqlite3.connect(f"{uri_of(path.absolute())}?{mode}", timeout, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise OvczslError(f"Another run is using {path}. Wait for it, or choose another output.") from error
        raise OvczslError(
            f"Cannot use {path}: {error}. Check the disk space and permissions, and run the command again. "
            f"If the file is damaged, {if_damaged}."
        ) from error


def uri_of(path: PurePath) -> str:
    """Slashes are escaped too. SQLite would take the server of a UNC path for the URI's host, and refuse it."""
    return f"file:{quote(os.fsencode(path), safe='')}"


def upgrade(database: Database, steps: Sequence[Step], path: Path) -> None:
    """Step N makes version N of the one before, and step 1 starts from an empty file. All are taken, or none."""
    if version_of(database) > len(steps):
        raise OvczslError(f"{path} has format version {version_of(database)}. Upgrade ovczsl to open it.")
    if version_of(database) == len(steps):
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        # Read under the lock, since another process may have been first.
        for step in steps[version_of(database) :]:
            if callable(step):
                step(database)
            else:
                for statement in step.split(";"):
                    database.execute(statement)
            database.execute(f"PRAGMA user_version = {version_of(database) + 1}")


def version_of(database: Database) -> int:
    return number_of(database, "PRAGMA user_version")


def number_of(database: Database, query: str, *values: object) -> int:
    """The first value of a query's first row. Null counts as 0."""
    return int(database.execute(query, values).fetchone()[0] or 0)
