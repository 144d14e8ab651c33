"""The progress of `tag`: an SQLite file beside the output, from which a killed job goes on.

`job` has the settings. `tagged` has each finished photo's key, its tags as JSON, and its file's stamp if that is known.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovczsl.formats.sqlite import Database, Step, connected, upgrade
from ovczsl.progress import log

# Digests of the built-in list. A new list needs a new step.
# The default with which jobs of version 3 began, and with which they go on.
EARLIER_MIN_SCORE = 0.5
_FIRST_BUILT_IN_WORDS = "c30103d42fc52dc8121e326d3695d5e62519627487b3696d4b1dc3c70829d3fc"
_SECOND_BUILT_IN_WORDS = "796cbff6b9a9d731b8508ce317cfc4048da605085d67e7a09dc0b09e9ad97dbe"
_VERSION_1 = """
CREATE TABLE job (setting TEXT PRIMARY KEY, value TEXT);
CREATE TABLE tagged (path BLOB PRIMARY KEY, tags TEXT);
"""
# It differs only in the table `listed`, which every run made anew.
_VERSION_2 = ""
_VERSION_3 = "CREATE TABLE stamps (path BLOB PRIMARY KEY, stamp TEXT);"


def _version_4(database: Database) -> None:
    database.execute("ALTER TABLE tagged ADD COLUMN stamp TEXT")
    database.execute("UPDATE tagged SET stamp = (SELECT stamp FROM stamps WHERE stamps.path = tagged.path)")
    database.execute("ALTER TABLE tagged RENAME COLUMN path TO key")
    database.execute("DROP TABLE stamps")
    database.execute("DROP TABLE IF EXISTS listed")
    if database.execute("SELECT 1 FROM job WHERE value = ?", [_FIRST_BUILT_IN_WORDS]).fetchone():
        log.warning("This job began with an earlier list of built-in words, and goes on with today's.")
        database.execute("UPDATE job SET value = ? WHERE setting = 'vocabulary'", [_SECOND_BUILT_IN_WORDS])


STEPS: list[Step] = [_VERSION_1, _VERSION_2, _VERSION_3, _version_4]


@contextmanager
def open_progress(path: Path) -> Iterator[Database]:
    """It is removed when the block succeeds, or fails before any photo is tagged."""
    is_needed = True
    try:
        with connected(path, "mode=rwc", 0, "delete it") as database:
            # The lock keeps a second run out, and lets the write-ahead log work on a network drive.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            upgrade(database, STEPS, path)
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            try:
                yield database
                is_needed = False
            finally:
                is_needed = is_needed and bool(database.execute("SELECT 1 FROM tagged").fetchone())
    finally:
        if not is_needed:
            path.unlink(missing_ok=True)
