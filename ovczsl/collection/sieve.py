"""Which photos pass a filter. The columns that it needs are read once, and again when they change."""

import json
import os
import reprlib
import threading
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from cachetools import LRUCache

from ovczsl.arrays import Flags, Positions
from ovczsl.collection.columns import Cells, in_folders, meeting, refuse_comparison_as_value
from ovczsl.collection.filters import MAX_CONDITIONS, Condition, Filter
from ovczsl.collection.label_words import LabelWords
from ovczsl.collection.labels import known_words, labels_edition
from ovczsl.collection.store import CAN_BE_FOUND, Settings, listing_edition
from ovczsl.errors import QuestionError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.progress import log

FOLDER = "folder"
_FILTERS_KEPT = 8

_CONTENTS = f"SELECT number, content FROM photos WHERE {CAN_BE_FOUND}"
_PATHS = f"SELECT number, path FROM photos WHERE {CAN_BE_FOUND}"
_CELLS = f"""
SELECT number, coalesce((SELECT value FROM json_each(cells) WHERE key = ? COLLATE NOCASE), '')
FROM photos WHERE {CAN_BE_FOUND}
"""
_LABEL_COLUMNS = "SELECT DISTINCT key FROM labels, json_each(words)"
_WORDS = """
SELECT photo, value FROM labels, json_each(words) WHERE key IN (SELECT value FROM json_each(?)) AND (thing IS NULL) = ?
"""
# A thing is named by its object, unless its label says that it is another.
_THINGS = f"SELECT photo, coalesce(json_extract(words, '$.{OBJECT_COLUMN}'), thing) FROM labels WHERE thing IS NOT NULL"

Held = TypeVar("Held")


class Passing(NamedTuple):
    """Flags by number: for photos, and for the vectors of those photos or of their things. The last is never set."""

    photos: Flags
    vectors: Flags
    warnings: tuple[str, ...] = ()

    def has_photo(self, number: int) -> bool:
        return bool(self.photos.take(number, mode="clip"))


class Sieve:
    """It is safe to share between threads."""

    def __init__(self) -> None:
        self._columns = _Kept(3 * MAX_CONDITIONS + 4)
        self._answers = _Kept(_FILTERS_KEPT)

    def passing(self, database: Database, settings: Settings, where: Filter, of_things: bool) -> Passing:
        reader = _Reader(database, settings, self._columns)
        return self._answers.get((where, of_things), reader.state, lambda: reader.passing(where, of_things))


class _Kept:
    """One value a name, of the last state that was asked for."""

    def __init__(self, count: int) -> None:
        self._lock = threading.Lock()
        self._held: LRUCache[object, tuple[object, Any]] = LRUCache(count)

    def get(self, name: object, state: object, read: Callable[[], Held]) -> Held:
        with self._lock:
            held = self._held.get(name)
        if held is None or held[0] != state:
            held = state, read()
            with self._lock:
                self._held[name] = held
        return cast("Held", held[1])


class _Reader:
    """The columns in one state of the collection."""

    def __init__(self, database: Database, settings: Settings, kept: _Kept) -> None:
        self._database = database
        self._kept = kept
        self._listing = settings.edition, listing_edition(database)
        self.state = self._listing, labels_edition(database)
        self._columns = settings.columns
        self._warnings: list[str] = []

    def passing(self, where: Filter, of_things: bool) -> Passing:
        photos, contents = self._pairs(_CONTENTS)
        passes = _flags(photos, photos)
        for condition in where.conditions:
            passes &= self._meets(condition, photos)
        vectors = _flags(contents.compress(passes.take(photos)), contents)
        if of_things:
            things, owners = self._pairs("SELECT number, content FROM things")
            vectors = _flags(things.compress(vectors.take(owners, mode="clip")), things)
        warnings = tuple(dict.fromkeys(self._warnings))
        for warning in warnings:
            log.warning(warning)
        return Passing(passes, vectors, warnings)

    def _pairs(self, query: str) -> tuple[Positions, Positions]:
        first, second = self._of_photos(
            query, lambda: np.fromiter(self._database.execute(query), np.dtype((np.int64, 2))).T.copy()
        )
        return first, second

    def _meets(self, condition: Condition, photos: Positions) -> Flags:
        """A photo's own label takes the place of its cell, and the labels of its things count besides."""
        key = word_key(condition.column)
        column = next((name for name in self._columns if word_key(name) == key), None)
        labelled = self._of_labels(_LABEL_COLUMNS, self._label_columns)
        if column is None and key not in labelled:
            if key == FOLDER:
                return _flags(in_folders(self._of_photos(_PATHS, self._folders), condition), photos)
            raise self._unknown(condition.column, [*self._columns, *labelled, FOLDER])
        # No cell has the name NULL, so a column of labels alone reads as empty cells.
        cells = self._of_photos(("cells", column), lambda: Cells(self._database.execute(_CELLS, [column])))
        flags = _flags(meeting(cells, condition, self._warnings.append), photos)
        if key in labelled:
            own, of_things = (self._labels(key, labelled[key], is_own) for is_own in (True, False))
            flags.put(own.photos, False, mode="clip")
            is_empty = _flags(cells.photos_with(cells.equal_to([""])), photos)
            flags[of_things.photos.compress(is_empty.take(of_things.photos, mode="clip"))] = False
            for labels in (own, of_things):
                flags.put(meeting(labels, condition, self._warnings.append), True, mode="clip")
        else:
            refuse_comparison_as_value(cells, condition)
        return flags

    def _labels(self, key: str, spellings: list[str], is_own: bool) -> Cells:
        query = (_THINGS, []) if key == OBJECT_COLUMN and not is_own else (_WORDS, [json.dumps(spellings), is_own])
        return self._of_labels(("labels", key, is_own), lambda: Cells(self._database.execute(*query)))

    def _label_columns(self) -> dict[str, list[str]]:
        """Their stored spellings, by key. Those of the vocabulary are there before their first label."""
        columns: dict[str, list[str]] = {key: [] for key in LabelWords(known_words(self._database)).columns}
        for (name,) in self._database.execute(_LABEL_COLUMNS):
            columns.setdefault(word_key(name), []).append(name)
        return columns

    def _folders(self) -> Cells:
        separator = os.fsencode(os.sep)
        rows = self._database.execute(_PATHS)
        return Cells((photo, os.fsdecode(path[: path.rfind(separator) + 1])) for photo, path in rows)

    def _unknown(self, name: str, known: Iterable[str]) -> QuestionError:
        names = {word_key(one): one for one in reversed([*known])}
        [nearest] = get_close_matches(word_key(name)[:200], names, n=1, cutoff=0)
        return QuestionError(
            f"The collection has no column {reprlib.repr(name)}. The nearest is {names[nearest]!r}. "
            f"It has {', '.join(sorted(names.values()))[:400]}."
            + ("" if self._columns else " To filter by a table's columns, index that table.")
        )

    def _of_photos(self, name: object, read: Callable[[], Held]) -> Held:
        return self._kept.get(name, self._listing, read)

    def _of_labels(self, name: object, read: Callable[[], Held]) -> Held:
        return self._kept.get(name, self.state, read)


def _flags(chosen: Positions, among: Positions) -> Flags:
    """With one more at the end, to which higher numbers are clipped."""
    flags = np.zeros(among.max(initial=0) + 2, bool)
    flags[chosen] = True
    return flags
