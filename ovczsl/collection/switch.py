"""The end of an update: the photos and the settings change in one transaction.

It reads the temporary tables of `Update` and of `match_photos`.
"""

import uuid
from dataclasses import replace

from ovczsl.collection.labels import renew_edition
from ovczsl.collection.store import IS_LABELLED, Settings, renew_listing
from ovczsl.formats.sqlite import Database, number_of

# A photo that cannot be read keeps its content. A source without ids or cells leaves those as they are.
_NEXT = """
CREATE TEMP TABLE next AS
SELECT matches.number, row_number() OVER (ORDER BY listed.place, listed.path, photos.place, listed.rowid) AS place,
    CASE typeof(identity) WHEN 'text' THEN identity ELSE photos.id END AS id,
    nullif(listed.name, listed.path) AS name, listed.path,
    CASE WHEN files.error IS NULL THEN files.stamp ELSE photos.stamp END AS stamp,
    coalesce(listed.cells, photos.cells) AS cells, coalesce(fresh.number, photos.content) AS content, files.error
FROM listed JOIN files ON files.path = listed.path
    LEFT JOIN fresh ON fresh.digest = files.digest
    LEFT JOIN matches ON row = listed.rowid
    LEFT JOIN photos ON photos.number = matches.number
"""
# Only the rows that differ are written.
_CHANGE = """
INSERT INTO photos SELECT * FROM next
WHERE NOT EXISTS (
    SELECT 1 FROM photos WHERE number = next.number AND (place, id, name, path, stamp, cells, content, error)
        IS (next.place, next.id, next.name, next.path, next.stamp, next.cells, next.content, next.error)
)
ORDER BY place
ON CONFLICT (number) DO UPDATE SET place = excluded.place, id = excluded.id, name = excluded.name, path = excluded.path,
    stamp = excluded.stamp, cells = excluded.cells, content = excluded.content, error = excluded.error
"""
_NOT_LISTED = "number NOT IN (SELECT number FROM matches)"
# What a killed update encoded stays for as long as a later one could use it.
_UNUSED = """
CREATE TEMP TABLE unused AS SELECT number FROM contents
WHERE NOT EXISTS (SELECT 1 FROM photos WHERE content = contents.number)
    AND (? OR number IN (SELECT content FROM before WHERE content) OR number NOT IN (SELECT number FROM fresh))
"""
_NEWLY_USED = "SELECT count(*) FROM next WHERE content NOT IN (SELECT content FROM before WHERE content)"


def switch(database: Database, settings: Settings, keeps_ids: bool, prune: bool) -> None:
    database.execute(_NEXT)
    with database:
        changes = database.total_changes
        database.execute(f"UPDATE photos SET place = NULL WHERE place IS NOT NULL AND {_NOT_LISTED}")
        if not keeps_ids:  # An id of the old column could pass for one of the new. It is still among the cells.
            database.execute(f"UPDATE photos SET id = NULL WHERE {_NOT_LISTED}")
        database.execute(_CHANGE)
        if prune:
            _prune(database)
        if database.total_changes > changes:
            renew_listing(database)
        database.execute(_UNUSED, [prune])
        for table, column in [("things", "content"), ("vectors", "number"), ("contents", "number")]:
            database.execute(f"DELETE FROM {table} WHERE {column} IN unused")
        if number_of(database, "SELECT count(*) FROM unused") or number_of(database, _NEWLY_USED):
            settings = replace(settings, edition=uuid.uuid4().hex)
        settings.write(database)
        if number_of(database, "SELECT EXISTS (SELECT 1 FROM labels)"):
            renew_edition(database)  # Their photos may have other ids or pictures now.
        # What was learnt holds the photos' ids and contents.
        database.execute("UPDATE teaching SET value = ? WHERE name = 'edition'", [uuid.uuid4().hex])


def _prune(database: Database) -> None:
    """A labelled photo keeps its row and its vector, and so goes on teaching."""
    database.execute(f"DELETE FROM photos WHERE place IS NULL AND NOT {IS_LABELLED}")
    database.execute(f"UPDATE photos SET content = NULL WHERE error IS NOT NULL AND NOT {IS_LABELLED}")
    for table in ("asked", "skipped"):
        database.execute(f"DELETE FROM {table} WHERE photo NOT IN (SELECT number FROM photos)")
