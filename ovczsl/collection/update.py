"""Bringing a collection in line with its source. Each step is a transaction, so a kill at any point loses little."""

import hashlib
import json
import os
import stat
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ovczsl.collection.job import digest_of_file
from ovczsl.collection.store import Database, count_removal, put_settings
from ovczsl.errors import DatasetError
from ovczsl.inputs.sources import NO_PHOTOS, Listed, Listing
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, fields_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.progress import log, track

MAX_VECTORS = 100_000_000
_PAGE = 256
_SCRATCH = """
CREATE TEMP TABLE listed (key, place, id, name, path, size, time, cells);
CREATE TEMP TABLE before AS
    SELECT coalesce(id, path) AS key, path, size, time, content, is_waiting FROM photos WHERE content IS NOT NULL;
CREATE INDEX temp.before_by_key ON before (key);
CREATE INDEX temp.before_by_path ON before (path);
CREATE TEMP TABLE waiting (path, place, size, PRIMARY KEY (path, place)) WITHOUT ROWID;
"""
# A changed photo keeps its old vector, and so stays searchable, until it has a new one.
_REPLACE_PHOTOS = """
INSERT INTO photos (id, name, path, size, time, cells, content, is_waiting)
SELECT listed.id, name, listed.path, listed.size, listed.time, cells, content,
    (before.size = listed.size AND before.time = listed.time AND NOT is_waiting AND objects = ?) IS NOT TRUE
FROM listed
    LEFT JOIN before ON before.rowid = (SELECT rowid FROM before WHERE path = listed.path)
    LEFT JOIN contents ON number = content
WHERE listed.rowid IN (SELECT min(rowid) FROM listed GROUP BY key)
ORDER BY listed.place, listed.path, listed.rowid
"""
_KEPT = """
SELECT count(*), total(before.content != photos.content),
    total(before.content = photos.content AND before.path != photos.path)
FROM photos JOIN before ON key = coalesce(id, photos.path) WHERE photos.content IS NOT NULL
"""
# Contents that went under one key and came under another.
_RENAMED = """
SELECT total(min(came, went)) FROM (
    SELECT content, count(*) AS came FROM photos
    WHERE content IS NOT NULL AND coalesce(id, path) NOT IN (SELECT key FROM before) GROUP BY content
) JOIN (
    SELECT content, count(*) AS went FROM before
    WHERE key NOT IN (SELECT coalesce(id, path) FROM photos WHERE content IS NOT NULL) GROUP BY content
) USING (content)
"""


@dataclass(frozen=True)
class UpdateSummary:
    """`photos` can now be found, and `errors` more could not be read. `encoded` went through the model."""

    photos: int
    added: int
    changed: int
    moved: int
    removed: int
    unchanged: int
    encoded: int
    errors: int


class Update:
    """Call `take`, `find_moved`, `record` for each of the `waiting` photos, and `finish`."""

    def __init__(self, database: Database, vocabulary: Vocabulary | None) -> None:
        self._database, self._vocabulary, self._encoded = database, vocabulary, 0
        self._objects = _digest_of_objects(vocabulary) if vocabulary else ""
        database.executescript(_SCRATCH)

    def take(self, listing: Listing, id_column: str | None, model: str) -> None:
        """The source's rows become the collection's. If they are refused, nothing has changed."""
        with self._database as database:
            rows = (_row_of(photo, id_column) for photo in track(listing.photos, "Listing photos", None, "photo"))
            database.executemany("INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?, ?, ?)", islice(rows, MAX_VECTORS + 1))
            self._check_listed(id_column)
            database.execute("DELETE FROM photos")
            database.execute(_REPLACE_PHOTOS, [self._objects])
            database.execute("INSERT INTO waiting SELECT path, place, size FROM photos WHERE is_waiting")
            words = self._vocabulary and fields_of(self._vocabulary)
            put_settings(database, model=model, id_column=id_column, columns=listing.columns, vocabulary=words)

    def find_moved(self) -> None:
        """Only a file whose size is known can be known itself, so the others are not read here."""
        sizes = "size IN (SELECT size FROM contents)"
        self._database.execute(f"CREATE TEMP TABLE alike AS SELECT DISTINCT path FROM waiting WHERE {sizes}")
        self._database.execute("CREATE INDEX temp.alike_by_path ON alike (path)")
        for path in track(self._paths("alike"), "Comparing files", self._one("SELECT count(*) FROM alike"), "photo"):
            query = "SELECT number FROM contents WHERE digest = ? AND objects = ?"
            if known := self._database.execute(query, [digest_of_file(path), self._objects]).fetchone():
                with self._database:
                    self._settle(path, known[0])

    def waiting(self) -> tuple[Iterator[str], int]:
        return self._paths("waiting"), self._one("SELECT count(DISTINCT path) FROM waiting")

    def record(self, path: str, outcome: str) -> None:
        fields = json.loads(outcome)
        with self._database as database:
            if "error" in fields:
                return self._settle(path, None, fields["error"])
            digest, size = (
                b64decode(fields["digest"]),
                self._one("SELECT size FROM waiting WHERE path = ?", os.fsencode(path)),
            )
            database.execute("INSERT OR IGNORE INTO contents (digest, size) VALUES (?, ?)", [digest, size])
            number = self._one("SELECT number FROM contents WHERE digest = ?", digest)
            database.execute("UPDATE contents SET objects = ? WHERE number = ?", [self._objects, number])
            database.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", [number, b64decode(fields["vector"])])
            if database.execute("DELETE FROM things WHERE content = ?", [number]).rowcount:
                count_removal(database)
            things = [
                (number, word, score, json.dumps(box), b64decode(vector))
                for word, score, box, vector in fields["things"]
            ]
            database.executemany("INSERT INTO things VALUES (NULL, ?, ?, ?, ?, ?)", things)
            self._settle(path, number)
        self._encoded += 1

    def finish(self) -> UpdateSummary:
        """Vectors go last, because until now they could be those of a moved photo."""
        with self._database as database:
            unused = "SELECT number FROM contents WHERE NOT EXISTS (SELECT 1 FROM photos WHERE content = number)"
            database.execute(f"DELETE FROM things WHERE content IN ({unused})")
            database.execute(f"DELETE FROM vectors WHERE number IN ({unused})")
            if database.execute(f"DELETE FROM contents WHERE number IN ({unused})").rowcount:
                count_removal(database)
        photos, errors = database.execute("SELECT count(content), count(error) FROM photos").fetchone()
        (kept, changed, moved), renamed = map(int, database.execute(_KEPT).fetchone()), self._one(_RENAMED)
        for (error,) in database.execute("SELECT error FROM photos WHERE error IS NOT NULL LIMIT 5"):
            log.warning(f"{error}")
        added, removed = (count - kept - renamed for count in (photos, self._one("SELECT count(*) FROM before")))
        return UpdateSummary(
            photos, added, changed, moved + renamed, removed, kept - changed - moved, self._encoded, errors
        )

    def _check_listed(self, id_column: str | None) -> None:
        query = "SELECT count(*), count(size), count(DISTINCT key), min(path) FROM listed"
        rows, files, keys, example = self._database.execute(query).fetchone()
        if rows > MAX_VECTORS:
            raise DatasetError(f"The source is past the limit of {MAX_VECTORS:,} photos. Make several collections.")
        if not files:
            missing = (
                f"None of the source's photos is there, such as {os.fsdecode(example)}. Is its disk mounted?"
                if rows
                else NO_PHOTOS
            )
            raise DatasetError(f"{missing} Nothing was dropped.")
        if keys < rows and id_column:
            [(repeated,)] = self._database.execute("SELECT key FROM listed GROUP BY key HAVING count(*) > 1 LIMIT 1")
            raise DatasetError(
                f"The {id_column} {repeated!r} is repeated. Give each row its own, or use another column."
            )
        if keys < rows:
            log.warning(f"Photos that are listed again, and keep only their first row: {rows - keys:,}")

    def _settle(self, path: str, content: int | None, error: str | None = None) -> None:
        places, name = "SELECT place FROM waiting WHERE path = ?", os.fsencode(path)
        change = f"UPDATE photos SET content = ?, error = ?, is_waiting = 0 WHERE place IN ({places})"
        self._database.execute(change, [content, error, name])
        self._database.execute("DELETE FROM waiting WHERE path = ?", [name])

    def _paths(self, table: str) -> Iterator[str]:
        query, page = f"SELECT DISTINCT path FROM {table} WHERE path > ? ORDER BY path LIMIT {_PAGE}", [(b"",)]
        while page := self._database.execute(query, page[-1]).fetchall():
            yield from (os.fsdecode(path) for (path,) in page)

    def _one(self, query: str, *values: object) -> int:
        return int(self._database.execute(query, values).fetchone()[0] or 0)


def _digest_of_objects(vocabulary: Vocabulary) -> str:
    """Things depend on the objects alone, so other attributes need no photo read."""
    readings = zip(*as_read(vocabulary).objects, strict=True)
    pairs = sorted((word_key(vocabulary.objects[owner]), word_key(word)) for word, owner in readings)
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:12]


def _row_of(photo: Listed, id_column: str | None) -> tuple[object, ...]:
    name, path, place, cells = photo
    if id_column and not cells[id_column]:
        raise DatasetError(f"The row of {name} has no {id_column}. Give each row one, or use another column.")
    size = time = None
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116 - a Path for each of a million rows takes seconds
            size, time = status.st_size, status.st_mtime_ns
    its_id, file = cells[id_column] if id_column else None, os.fsencode(path)
    values = json.dumps([*cells.values()], ensure_ascii=False) if cells else None
    return its_id or file, place, its_id, None if name == path else os.fsencode(name), file, size, time, values
