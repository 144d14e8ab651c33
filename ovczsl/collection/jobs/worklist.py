"""The photos of one run, in temporary tables of the job's database, so that millions take no memory."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.sources import Listed
from ovczsl.progress import log, track

_PAGE = 256
# Keys, names and paths are bytes, because not every file name is text. A file that is not there has no size.
_LISTED = "CREATE TEMP TABLE listed (identity UNIQUE, key, cells, place, name, path, size, stamp, inode)"


class Entry(NamedTuple):
    """Entries with one `identity` get one row, and rows with one `key` share one outcome."""

    photo: Listed
    identity: str | bytes
    key: str
    cells: str | None


def list_anew(database: Database, entries: Iterable[Entry], id_column: str | None = None) -> None:
    """Fills the table `listed`. An identity that comes from an `id_column` may not be repeated."""
    repeats = 0
    with database:
        database.execute(_LISTED)
        for (name, path, place, *_), identity, key, cells in track(entries, "Listing photos", None, "photo"):
            row = identity, os.fsencode(key), cells, place, os.fsencode(name), os.fsencode(path), *_stamp_of(path)
            repeats += not database.execute("INSERT OR IGNORE INTO listed VALUES (?,?,?,?,?,?,?,?,?)", row).rowcount
            if repeats and id_column:
                raise DatasetError(
                    f"The {id_column} {identity!r} is repeated. Give each row its own, or use another column."
                )
    if repeats:
        log.warning(f"Photos that are listed again, and get no second row: {repeats:,}")
    if not number_of(database, "SELECT count(*) FROM listed"):
        raise DatasetError("The source has no photos. Give a folder of photos, or a list of their paths.")


def waiting(database: Database, query: str, *values: object) -> tuple[Iterator[str], int]:
    """The keys that a query selects now, and their count. Read in pages, so that no open read outlasts a commit."""
    database.executescript("DROP TABLE IF EXISTS temp.waiting")
    database.execute(f"CREATE TEMP TABLE waiting AS {query}", values)
    count = number_of(database, "SELECT count(*) FROM waiting")
    page = f"SELECT * FROM waiting WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
    pages = (database.execute(page, [done]).fetchall() for done in range(0, count, _PAGE))
    return (os.fsdecode(key) for rows in pages for (key,) in rows), count


def _stamp_of(path: str) -> tuple[int | None, str, str]:
    """The size, a text that changes with the file, and the number that tells it from another of the same name."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116 - a Path for each of a million rows takes seconds
        if stat.S_ISREG(status.st_mode):
            return status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", str(status.st_ino)
    return None, "", ""
