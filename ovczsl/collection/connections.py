"""Connections to a collection's file, such that every reader sees one state, even one who may not write.

Such a reader needs the two files of the write-ahead log to be there. The last connection to close would remove them,
unless it is read-only. So it always is.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.formats.collection import DATABASE_NAME, STEPS
from ovczsl.formats.sqlite import Database, connected, upgrade, version_of
from ovczsl.keeping import kept
from ovczsl.progress import log

_LOG_NAME = f"{DATABASE_NAME}-wal"
_LOG_INDEX_NAME = f"{DATABASE_NAME}-shm"
_COPIES_KEPT = 4
_IF_DAMAGED = (
    "restore a copy. Without one, keep the folder, save its labels with `ovczsl label FOLDER --out labels.csv`, "
    "index into a new folder, and store them there with `ovczsl label`"
)


def create(folder: Path) -> None:
    with _connected(folder, "rwc") as database:
        # Five vectors of 768 numbers fill a page of this size.
        database.executescript("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;")
        upgrade(database, STEPS, folder)


@contextmanager
def writing(folder: Path) -> Iterator[Database]:
    with _connected(folder, "ro") as last_to_close, _connected(folder, "rw") as database:
        # A file without a version is not ours to write to.
        if not version_of(last_to_close):
            raise OvczslError(f"{folder / DATABASE_NAME} is no collection. Restore a copy, or choose another folder.")
        upgrade(database, STEPS, folder)
        database.execute("PRAGMA synchronous = NORMAL")
        yield database
        # It waits for a search, but not for a long reader.
        database.executescript("PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE);")


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and os.access(folder / DATABASE_NAME, os.W_OK)


@contextmanager
def reading(folder: Path) -> Iterator[Database]:
    may_write = is_writable(folder)
    if may_write or _has_log(folder):
        with _connected(folder, "ro") as database:
            database.execute("BEGIN")
            if version_of(database) == len(STEPS):
                yield database
                return
            if version_of(database) > len(STEPS):
                upgrade(database, STEPS, folder)  # It refuses.
    if may_write:
        with writing(folder):
            pass
    copy = None if may_write else _copy_of(folder, _stamp_of(folder))
    with reading(copy.folder if copy else folder) as database:
        yield database


class _Copy:
    """Of a collection that can be neither upgraded nor locked where it is. It is removed when nothing holds it."""

    def __init__(self, folder: Path, stamp: object) -> None:
        if not (folder / DATABASE_NAME).is_file():
            raise OvczslError(f"There is no collection at {folder}. Make one with `ovczsl index`.")
        log.info(f"Reading a temporary copy of {folder}. To spare this, open it once with the right to write to it.")
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="ovczsl-"))
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
            self._fill(folder, stamp)
        except OSError as error:
            raise OvczslError(f"Cannot copy {folder}: {error}. Check the disk space and permissions.") from error

    def _fill(self, folder: Path, stamp: object) -> None:
        if not _has_log(folder):
            for name in (DATABASE_NAME, _LOG_NAME):
                if (folder / name).exists():
                    shutil.copyfile(folder / name, self.folder / name)
            if _stamp_of(folder) == stamp:
                return
            # A writer came, and made the log.
            for path in self.folder.iterdir():
                path.unlink()
        with _connected(folder, "ro") as source, _connected(self.folder, "rwc") as target:
            source.backup(target)


_copy_of = kept(_Copy, _COPIES_KEPT)


def _connected(folder: Path, mode: str) -> AbstractContextManager[Database]:
    return connected(folder / DATABASE_NAME, f"mode={mode}", 60, _IF_DAMAGED)


def _has_log(folder: Path) -> bool:
    return all(os.access(folder / name, os.R_OK) for name in (_LOG_NAME, _LOG_INDEX_NAME))


def _stamp_of(folder: Path) -> object:
    statuses = [(folder / name).stat() for name in (DATABASE_NAME, _LOG_NAME) if os.access(folder / name, os.F_OK)]
    return tuple((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses)
