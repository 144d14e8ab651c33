"""Bringing a collection in line with its source.

Photos are encoded first, and then all changes show at once. So a kill loses little, and leaves the old state whole.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ovczsl.collection.job import IndexJob
from ovczsl.collection.jobs.job import digest_of_file
from ovczsl.collection.jobs.runner import Ledger, Runner
from ovczsl.collection.jobs.worklist import Entry, list_anew, waiting
from ovczsl.collection.makers import Maker, is_current_without_maker, records_of_scenes
from ovczsl.collection.matching import match_photos
from ovczsl.collection.pending import Pending, open_pending
from ovczsl.collection.store import CAN_BE_FOUND, IS_LABELLED, Settings
from ovczsl.collection.switch import switch
from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.sources import Listing
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, fields_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.detectors import absolute_name
from ovczsl.model.finders import PATCHES_ALONE
from ovczsl.model.model import Model
from ovczsl.progress import log, track

MAX_VECTORS = 100_000_000
# A file whose stamp is unchanged has the digest that it had. `fresh` has the contents that need no encoding.
_SCRATCH = f"""
CREATE TEMP TABLE before AS
    SELECT photos.number, place, id, path, stamp, content, digest, {CAN_BE_FOUND} AS was_found
    FROM photos LEFT JOIN contents ON contents.number = content;
CREATE UNIQUE INDEX temp.before_by_number ON before (number);
CREATE INDEX temp.before_by_path ON before (path);
CREATE TEMP TABLE files (path PRIMARY KEY, place, size, stamp, digest, error) WITHOUT ROWID;
INSERT INTO files
    SELECT path, min(place), size, stamp || ' ' || inode, (
        SELECT digest FROM before WHERE path = listed.path AND stamp = listed.stamp || ' ' || listed.inode
    ), NULL
    FROM listed GROUP BY path;
CREATE TEMP TABLE fresh (digest PRIMARY KEY, number) WITHOUT ROWID;
CREATE TEMP TABLE vouched (path);
"""
_UNENCODED = "NOT EXISTS (SELECT 1 FROM fresh WHERE fresh.digest = files.digest)"
_UNRECORDED = "FROM files JOIN contents USING (digest) WHERE maker IS NULL AND objects = ?"
_VOUCH = f"UPDATE OR IGNORE contents SET maker = ? WHERE number IN (SELECT number {_UNRECORDED} AND path IN vouched)"
_LABELLED_AND_CHANGED = f"""
SELECT count(*), min(coalesce(now.id, now.path)) FROM (SELECT * FROM photos WHERE {IS_LABELLED}) AS now
    JOIN before USING (number) JOIN contents ON contents.number = now.content
WHERE before.digest != contents.digest
"""
_KEPT = f"""
SELECT count(*), total(before.digest != contents.digest),
    total(before.digest = contents.digest AND before.path != now.path)
FROM (SELECT * FROM photos WHERE {CAN_BE_FOUND}) AS now
    JOIN before USING (number) JOIN contents ON contents.number = now.content
WHERE was_found
"""


@dataclass(frozen=True)
class UpdateSummary:
    """What an update did.

    >>> ovczsl.Collection.open("apples").update(["examples/apple.png"])
    UpdateSummary(photos=1, added=1, changed=0, moved=0, removed=0, unchanged=0, encoded=1, errors=0, set_aside=0)

    `photos` can now be found, and `errors` more could not be read. `encoded` went through the model. `removed` can
    no longer be found, and `set_aside` counts all such photos whose vectors are still kept.
    """

    photos: int
    added: int
    changed: int
    moved: int
    removed: int
    unchanged: int
    encoded: int
    errors: int
    set_aside: int = 0


class Update:
    def __init__(self, database: Database, folder: Path, model: Model, words: Vocabulary | None, finder: str) -> None:
        self._database = database
        self._folder = folder
        self._model = model
        self._words = words
        self._objects = _digest_of_objects(words) if words else ""
        self._finder = finder
        self._scenes: Sequence[str | None] = records_of_scenes(model, finder) if words else [None]
        self._maker_of = cache(partial(Maker.of, model, scenes=self._scenes[0]))
        self._encoded = 0

    def run(self, listing: Listing, id_column: str | None, runner: Runner, prune: bool) -> UpdateSummary:
        database = self._database
        old = Settings.of(database)
        self._list(listing, id_column)
        if not number_of(database, "SELECT count(*) FROM before"):
            with database:
                replace(old, lacks="photos").write(database)
        self._encode(runner)
        self._check_any_was_read(old)
        keeps_ids = id_column is None or id_column.lower() == (old.id_column or "").lower()
        match_photos(database, id_column is not None, keeps_ids)
        new = replace(
            old,
            model=self._model.name,
            id_column=id_column or old.id_column,
            columns=listing.columns or old.columns,
            vocabulary=fields_of(self._words) if self._words else None,
            lacks=None,
            finder=self._finder,
            detector=absolute_name(self._model.options.detector) or old.detector,
        )
        switch(database, new, keeps_ids, prune)
        return self._summary()

    def _list(self, listing: Listing, id_column: str | None) -> None:
        list_anew(self._database, _entries(listing, id_column), id_column)
        files, example = self._database.execute("SELECT count(size), min(path) FROM listed").fetchone()
        if not files:
            raise DatasetError(
                f"None of the source's photos is there, such as {os.fsdecode(example)}. Is its disk mounted? "
                "Nothing was dropped."
            )
        self._database.executescript(_SCRATCH)

    def _encode(self, runner: Runner) -> None:
        with open_pending(self._folder, self._database) as pending:
            self._compare_files()
            self._vouch_for_unrecorded()
            self._find_fresh()
            query = f"SELECT path FROM files WHERE {_UNENCODED} ORDER BY place, path"
            ledger = Ledger(self._database, query, partial(self.record, pending))
            runner.run(
                IndexJob(self._words, self._finder if self._words else PATCHES_ALONE), self._model, ledger, "Encoding"
            )
        self._find_fresh()

    def _compare_files(self) -> None:
        """Only a file whose size is known can be known itself, so the others are not read here."""
        alike = "SELECT path FROM files WHERE digest IS NULL AND size IN (SELECT size FROM contents)"
        paths, count = waiting(self._database, alike)
        with self._database:
            for path in track(paths, "Comparing files", count, "photo"):
                self._note(path, digest_of_file(path))

    def _vouch_for_unrecorded(self) -> None:
        paths, count = waiting(self._database, f"SELECT min(path) {_UNRECORDED} GROUP BY number", self._objects)
        with self._database as database:
            for path in track(paths, "Checking vectors", count, "photo"):
                if is_current_without_maker(path, bool(self._words)):
                    database.execute("INSERT INTO vouched VALUES (?)", [os.fsencode(path)])
        # Only now is the collection locked, so labels need not wait while the files are read.
        if number_of(database, "SELECT count(*) FROM vouched"):
            with database:
                database.execute(_VOUCH, [self._maker_of(None).number_in(database), self._objects])

    def _find_fresh(self) -> None:
        add = "INSERT OR IGNORE INTO fresh SELECT digest, number FROM contents WHERE maker = ? AND objects = ?"
        with self._database as database:
            for number, *fields in database.execute("SELECT * FROM makers").fetchall():
                if any(Maker(*fields).is_current(self._model, scenes) for scenes in self._scenes):
                    database.execute(add, [number, self._objects])

    def record(self, pending: Pending, path: str, outcome: str) -> None:
        fields = json.loads(outcome)
        if "error" in fields:
            return self._note(path, None, fields["error"])
        size = number_of(self._database, "SELECT size FROM files WHERE path = ?", os.fsencode(path))
        pending.add(size, self._objects, self._maker_of(fields["precision"]), outcome)
        self._note(path, bytes.fromhex(fields["digest"]))
        self._encoded += 1

    def _note(self, path: str, digest: bytes | None, error: str | None = None) -> None:
        change = "UPDATE files SET digest = ?, error = ? WHERE path = ?"
        self._database.execute(change, [digest, error, os.fsencode(path)])

    def _check_any_was_read(self, old: Settings) -> None:
        read, error = self._database.execute("SELECT count(digest), min(error) FROM files").fetchone()
        if not read:
            with self._database:
                old.write(self._database)
            raise DatasetError(f"No photo of the source could be read, so nothing was changed. One error: {error}")

    def _summary(self) -> UpdateSummary:
        database = self._database
        for (error,) in database.execute("SELECT error FROM next WHERE error IS NOT NULL LIMIT 5"):
            log.warning(f"{error}")
        count, example = database.execute(_LABELLED_AND_CHANGED).fetchone()
        if count:
            log.warning(
                f"Labelled photos that now have another picture: {count:,}, such as {os.fsdecode(example)}. "
                "They keep their labels, so check that these still fit."
            )
        photos = number_of(database, f"SELECT count(*) FROM photos WHERE {CAN_BE_FOUND}")
        kept, changed, moved = map(int, database.execute(_KEPT).fetchone())
        return UpdateSummary(
            photos=photos,
            added=photos - kept,
            changed=changed,
            moved=moved,
            removed=number_of(database, "SELECT total(was_found) FROM before") - kept,
            unchanged=kept - changed - moved,
            encoded=self._encoded,
            errors=number_of(database, "SELECT count(error) FROM next"),
            set_aside=number_of(database, "SELECT count(content) FROM photos") - photos,
        )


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
        cells = json.dumps(dict(photo.cells), ensure_ascii=False) if photo.cells else None
        yield Entry(photo, identity, photo.path, cells)
