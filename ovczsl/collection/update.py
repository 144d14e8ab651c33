"""Bringing a collection in line with its source. Each step is a transaction, so a kill at any point loses little."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ovczsl.collection.job import IndexJob
from ovczsl.collection.jobs.job import digest_of_file
from ovczsl.collection.jobs.runner import Ledger, Runner
from ovczsl.collection.jobs.worklist import Entry, list_anew, waiting
from ovczsl.collection.store import Settings
from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.sources import Listing
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, fields_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model
from ovczsl.progress import log, track

MAX_VECTORS = 100_000_000
_SCRATCH = """
CREATE TEMP TABLE before AS
    SELECT coalesce(id, path) AS key, path, size, time, content, is_waiting FROM photos WHERE content IS NOT NULL;
CREATE INDEX temp.before_by_key ON before (key);
CREATE INDEX temp.before_by_path ON before (path);
CREATE TEMP TABLE unread (path, place, size, PRIMARY KEY (path, place)) WITHOUT ROWID;
"""
# A changed photo keeps its old vector, and so stays searchable, until it has a new one.
_REPLACE_PHOTOS = """
INSERT INTO photos (id, name, path, size, time, cells, content, is_waiting)
SELECT nullif(identity, listed.path), nullif(name, listed.path), listed.path, listed.size, listed.time, cells, content,
    (before.size = listed.size AND before.time = listed.time AND NOT is_waiting AND objects = ?) IS NOT TRUE
FROM listed
    LEFT JOIN before ON before.rowid = (SELECT rowid FROM before WHERE path = listed.path)
    LEFT JOIN contents ON number = content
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
    """What an update did.

    >>> ovczsl.Collection.open("apples").update(["examples/apple.png"])
    UpdateSummary(photos=1, added=1, changed=0, moved=0, removed=0, unchanged=0, encoded=1, errors=0)

    `photos` can now be found, and `errors` more could not be read. `encoded` went through the model.
    """

    photos: int
    added: int
    changed: int
    moved: int
    removed: int
    unchanged: int
    encoded: int
    errors: int


class Update:
    def __init__(self, database: Database, model: Model, words: Vocabulary | None) -> None:
        self._database = database
        self._model = model
        self._words = words
        self._objects = _digest_of_objects(words) if words else ""
        self._encoded = 0

    def run(self, listing: Listing, id_column: str | None, runner: Runner) -> UpdateSummary:
        self._database.executescript(_SCRATCH)
        self._take(listing, id_column)
        self._find_moved()
        ledger = Ledger(self._database, "SELECT DISTINCT path FROM unread", self.record)
        runner.run(IndexJob(self._words), self._model, ledger, "Encoding")
        self._drop_unused()
        return self._summary()

    def _take(self, listing: Listing, id_column: str | None) -> None:
        """The source's rows become the collection's. If they are refused, nothing has changed."""
        list_anew(self._database, _entries(listing, id_column), id_column)
        files, example = self._database.execute("SELECT count(size), min(path) FROM listed").fetchone()
        if not files:
            raise DatasetError(
                f"None of the source's photos is there, such as {os.fsdecode(example)}. Is its disk mounted? "
                "Nothing was dropped."
            )
        with self._database as database:
            database.execute("DELETE FROM photos")
            database.execute(_REPLACE_PHOTOS, [self._objects])
            database.execute("INSERT INTO unread SELECT path, place, size FROM photos WHERE is_waiting")
            settings = replace(Settings.of(database), id_column=id_column, columns=listing.columns)
            fields = fields_of(self._words) if self._words else None
            replace(settings, model=self._model.name, vocabulary=fields).write(database)

    def _find_moved(self) -> None:
        """Only a file whose size is known can be known itself, so the others are not read here."""
        alike = "SELECT DISTINCT path FROM unread WHERE size IN (SELECT size FROM contents)"
        paths, count = waiting(self._database, alike)
        query = "SELECT max(number) FROM contents WHERE digest = ? AND objects = ?"
        for path in track(paths, "Comparing files", count, "photo"):
            content = number_of(self._database, query, digest_of_file(path), self._objects)
            if content:
                with self._database:
                    self._settle(path, content)

    def record(self, path: str, outcome: str) -> None:
        fields = json.loads(outcome)
        if "error" in fields:
            return self._settle(path, None, fields["error"])
        database = self._database
        digest = bytes.fromhex(fields["digest"])
        size = number_of(database, "SELECT size FROM unread WHERE path = ?", os.fsencode(path))
        database.execute("INSERT OR IGNORE INTO contents (digest, size) VALUES (?, ?)", [digest, size])
        number = number_of(database, "SELECT number FROM contents WHERE digest = ?", digest)
        database.execute("UPDATE contents SET objects = ? WHERE number = ?", [self._objects, number])
        database.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", [number, bytes.fromhex(fields["vector"])])
        self._remove("DELETE FROM things WHERE content = ?", number)
        for word, score, box, vector in fields["things"]:
            thing = number, word, score, json.dumps(box), bytes.fromhex(vector)
            database.execute("INSERT INTO things VALUES (NULL, ?, ?, ?, ?, ?)", thing)
        self._settle(path, number)
        self._encoded += 1

    def _drop_unused(self) -> None:
        """Vectors go last, because until now they could be those of a moved photo."""
        unused = "SELECT number FROM contents WHERE NOT EXISTS (SELECT 1 FROM photos WHERE content = number)"
        with self._database:
            for table, column in [("things", "content"), ("vectors", "number"), ("contents", "number")]:
                self._remove(f"DELETE FROM {table} WHERE {column} IN ({unused})")

    def _summary(self) -> UpdateSummary:
        database = self._database
        for (error,) in database.execute("SELECT error FROM photos WHERE error IS NOT NULL LIMIT 5"):
            log.warning(f"{error}")
        photos, errors = database.execute("SELECT count(content), count(error) FROM photos").fetchone()
        kept, changed, moved = map(int, database.execute(_KEPT).fetchone())
        renamed = number_of(database, _RENAMED)
        added = photos - kept - renamed
        removed = number_of(database, "SELECT count(*) FROM before") - kept - renamed
        unchanged = kept - changed - moved
        return UpdateSummary(photos, added, changed, moved + renamed, removed, unchanged, self._encoded, errors)

    def _settle(self, path: str, content: int | None, error: str | None = None) -> None:
        places = "SELECT place FROM unread WHERE path = ?"
        change = f"UPDATE photos SET content = ?, error = ?, is_waiting = 0 WHERE place IN ({places})"
        self._database.execute(change, [content, error, os.fsencode(path)])
        self._database.execute("DELETE FROM unread WHERE path = ?", [os.fsencode(path)])

    def _remove(self, statement: str, *values: object) -> None:
        if self._database.execute(statement, values).rowcount:
            self._database.execute("UPDATE settings SET value = value + 1 WHERE name = 'removals'")


def _digest_of_objects(vocabulary: Vocabulary) -> str:
    """Things depend on the objects alone, so other attributes need no photo read."""
    readings = zip(*as_read(vocabulary).objects, strict=True)
    pairs = sorted((word_key(vocabulary.objects[owner]), word_key(word)) for word, owner in readings)
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:12]


def _entries(listing: Listing, id_column: str | None) -> Iterator[Entry]:
    """An id is text and a path is bytes, so the two are never equal."""
    for count, photo in enumerate(listing.photos, start=1):
        if count > MAX_VECTORS:
            raise DatasetError(f"The source is past the limit of {MAX_VECTORS:,} photos. Make several collections.")
        identity = photo.cells[id_column] if id_column else os.fsencode(photo.path)
        if not identity:
            raise DatasetError(f"The row of {photo.name} has no {id_column}. Give each row one, or use another column.")
        cells = json.dumps([*photo.cells.values()], ensure_ascii=False) if photo.cells else None
        yield Entry(photo, identity, photo.path, cells)
