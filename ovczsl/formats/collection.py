"""A collection's SQLite files. `docs/collections.md` defines the format."""

import json
import sqlite3
import uuid

from ovczsl.formats.sqlite import Database, Step

DATABASE_NAME = "collection.sqlite"
PENDING_NAME = "update.sqlite"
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
_TABLES_OF_VERSION_2 = """
ALTER TABLE photos RENAME TO old_photos;
CREATE TABLE photos (
    number INTEGER PRIMARY KEY AUTOINCREMENT, place INTEGER, id TEXT, name BLOB, path BLOB, stamp TEXT, cells TEXT,
    content INTEGER, error TEXT
);
INSERT INTO photos SELECT place, place, id, name, path, NULL, with_names(cells), content, error FROM old_photos;
DROP TABLE old_photos;
CREATE INDEX photos_by_content ON photos (content);
CREATE INDEX photos_by_place ON photos (place);
ALTER TABLE contents RENAME TO old_contents;
CREATE TABLE contents (
    number INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB, size INTEGER, objects TEXT, maker INTEGER,
    UNIQUE (digest, objects, maker)
);
UPDATE sqlite_sequence SET name = 'contents' WHERE name = 'old_contents';
INSERT INTO contents SELECT *, NULL FROM old_contents;
DROP TABLE old_contents;
CREATE TABLE makers (number INTEGER PRIMARY KEY, precision TEXT, graph TEXT, decoder INTEGER, scenes TEXT);
DELETE FROM settings WHERE name = 'removals'
"""
_VERSION_3 = """
CREATE TABLE labels (
    photo INTEGER, thing_key TEXT, thing TEXT, words TEXT, from_source TEXT, PRIMARY KEY (photo, thing_key)
) WITHOUT ROWID;
CREATE TABLE asked (photo INTEGER PRIMARY KEY, is_chosen INTEGER);
CREATE TABLE skipped (photo INTEGER PRIMARY KEY);
CREATE TABLE teaching (name TEXT PRIMARY KEY, value TEXT);
CREATE INDEX photos_by_id ON photos (coalesce(id, path));
"""
# A label on a thing meant the surest one of its object. It takes that one's box, if it is sure at all.
_VERSION_4 = """
ALTER TABLE labels ADD COLUMN box TEXT;
UPDATE labels SET box = (
    SELECT things.box FROM photos JOIN things USING (content)
    WHERE photos.number = photo AND object = thing_key AND score >= 0.5 ORDER BY score DESC
);
UPDATE labels SET thing_key = thing_key || char(10) || box WHERE box IS NOT NULL;
INSERT INTO settings VALUES ('finder', '"auto"'), ('detector', 'null');
"""
# What a killed update of version 1 left undone.
_LACKS = """
SELECT CASE max(content IS NULL) WHEN 1 THEN 'photos' WHEN 0 THEN 'things' END FROM photos WHERE is_waiting
"""


def _version_2(database: Database) -> None:
    [columns] = database.execute("SELECT max(value) FROM settings WHERE name = 'columns'").fetchone()
    [lacks] = database.execute(_LACKS).fetchone()

    def with_names(cells: str | None) -> str | None:
        return cells and json.dumps(dict(zip(json.loads(columns), json.loads(cells), strict=True)), ensure_ascii=False)

    database.create_function("with_names", 1, with_names)
    try:
        for statement in _TABLES_OF_VERSION_2.split(";"):
            database.execute(statement)
    except sqlite3.OperationalError as error:
        if "user-defined function" in str(error):
            raise sqlite3.DatabaseError("its setting 'columns' does not fit its photos") from error
        raise
    added = {"identity": uuid.uuid4().hex, "edition": uuid.uuid4().hex, "index_name": "index", "lacks": lacks}
    database.executemany("INSERT INTO settings VALUES (?, ?)", zip(added, map(json.dumps, added.values()), strict=True))


STEPS: list[Step] = [_VERSION_1, _version_2, _VERSION_3, _VERSION_4]
# A row is an outcome of `IndexJob`, with what it needs to become a content.
PENDING_STEPS: list[Step] = ["CREATE TABLE encoded (size INTEGER, objects TEXT, maker TEXT, outcome TEXT);"]
