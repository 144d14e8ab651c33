"""A collection's labels. They are the user's work, and cannot be made again."""

import json
import reprlib
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple, TypeAlias

from ovczsl.collection import connections
from ovczsl.collection.instances import Mark, StoredThing, match_marks, things_of
from ovczsl.collection.label_changes import Given, LabelChanges, naming
from ovczsl.collection.label_words import LabelWords
from ovczsl.collection.photo_ids import id_of, require_photo
from ovczsl.collection.store import Settings, Store, require_collection
from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.questions import Box, check_box
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, fields_of
from ovczsl.inputs.vocabulary.words import first_spelling
from ovczsl.keeping import kept
from ovczsl.learn.columns import NONE_OF_THESE, OBJECT_COLUMN

# A photo's id, or that with the object and the box of one thing in the photo. An only one needs no box.
Item: TypeAlias = str | tuple[str, str] | tuple[str, str, Box]
Words: TypeAlias = Mapping[str, str | None]
LabelsByItem: TypeAlias = (
    Mapping[Item, Words] | Mapping[str, Words] | Mapping[tuple[str, str], Words] | Mapping[tuple[str, str, Box], Words]
)

_LABELS = """
SELECT photo, coalesce(id, path), thing, words, is_chosen, box
FROM labels CROSS JOIN photos ON number = photo LEFT JOIN asked USING (photo) ORDER BY photo, thing_key
"""
_EXAMPLE = "{'sku-1': {'object': 'dress', 'colour': 'red'}}"


class StoredLabel(NamedTuple):
    """`is_chosen` says that the photo was asked about for its doubt or variety, and so is no fair sample."""

    photo: int
    id: str
    thing: str | None
    words: dict[str, str]
    is_chosen: bool
    box: Box | None = None

    @property
    def item(self) -> Item:
        if self.thing is None:
            return self.id
        return (self.id, self.thing, self.box) if self.box else (self.id, self.thing)

    @property
    def mark(self) -> Mark:
        return Mark(self.thing or "", self.box, self.words.get(OBJECT_COLUMN) if self.box else None)


class LabelledThings:
    """The stored thing of each label. A photo's things are read when it is first asked about."""

    def __init__(self, database: Database, labels: Iterable[StoredLabel]) -> None:
        self._database = database
        self._marks = defaultdict[int, list[Mark]](list)
        self._matched: dict[int, dict[Mark, StoredThing]] = {}
        for label in labels:
            if label.thing is not None:
                self._marks[label.photo].append(label.mark)
        self._sought = Settings.of(database).sought if self._marks else frozenset()

    def of(self, label: StoredLabel) -> StoredThing | None:
        return None if label.thing is None else self.in_photo(label.photo).get(label.mark)

    def in_photo(self, photo: int) -> dict[Mark, StoredThing]:
        if photo not in self._matched:
            things = things_of(self._database, photo) if photo in self._marks else []
            places = match_marks(self._marks.get(photo, ()), things, self._sought)
            self._matched[photo] = {mark: things[place] for mark, place in places.items()}
        return self._matched[photo]


class Labels:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, labels: LabelsByItem, words: Vocabulary | None = None) -> None:
        """All or nothing. `words` are remembered along with them."""
        if not isinstance(labels, Mapping):
            raise DatasetError(f"The labels are {reprlib.repr(labels)}. Give a mapping such as {_EXAMPLE}.")
        with self.changing(words) as (database, changes):
            for item, its_words in labels.items():
                changes.add(_given(database, item, its_words))

    @contextmanager
    def changing(self, words: Vocabulary | None, from_source: bool = False) -> Iterator[tuple[Database, LabelChanges]]:
        """What the block adds to the changes is stored at its end, in one transaction."""
        with self._transaction() as database:
            if words:
                _remember(database, words)
            changes = LabelChanges(database, LabelWords(words or known_words(database)), from_source)
            yield database, changes
            changes.write()
            if any(changes.counts.values()):
                renew_edition(database)

    def remember_words(self, words: Vocabulary) -> None:
        """Later labels are checked against them. Stored ones stay, even with other words."""
        with self._transaction() as database:
            _remember(database, words)

    def note_asked(self, photos: Mapping[int, bool]) -> None:
        """By number, whether each was chosen or drawn at random. The first note of a photo stays."""
        with self._transaction() as database:
            note_asked(database, photos)

    def skip(self, ids: Iterable[str], is_skipped: bool = True) -> None:
        change = "INSERT OR IGNORE INTO skipped VALUES (?)" if is_skipped else "DELETE FROM skipped WHERE photo = ?"
        with self._transaction() as database:
            for its_id in [ids] if isinstance(ids, str) else ids:
                database.execute(change, [require_photo(database, its_id)])

    @contextmanager
    def _transaction(self) -> Iterator[Database]:
        """It does without the lock of an update, and it is on the disk when it ends."""
        require_collection(self._store.folder)
        with connections.writing(self._store.folder) as database:
            database.execute("PRAGMA synchronous = FULL")
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database


def read_labels(database: Database) -> list[StoredLabel]:
    """Also those of photos that are set aside, or that never could be read and so have no vector."""
    known = LabelWords(None)
    with suppress(sqlite3.DatabaseError):  # A damaged vocabulary must not lock the labels in.
        known = LabelWords(known_words(database))
    met = defaultdict[str, dict[str, str]](dict)

    @cache
    def spelt(column: str, word: str) -> tuple[str, str]:
        name = known.name_of(first_spelling(column, met[""]))
        return name, known.spelling_of(name, word) or first_spelling(word, met[name])

    labels = []
    for photo, plain_id, thing, words, is_chosen, edges in database.execute(_LABELS):
        its_words = dict(spelt(column, word) for column, word in json.loads(words).items())
        its_thing = thing and spelt(OBJECT_COLUMN, thing)[1]
        box = edges and tuple(json.loads(edges))
        labels.append(StoredLabel(photo, id_of(database, photo, plain_id), its_thing, its_words, bool(is_chosen), box))
    return labels


def read_skipped(database: Database) -> set[int]:
    return {photo for (photo,) in database.execute("SELECT photo FROM skipped")}


def labels_edition(database: Database) -> str:
    """It is drawn anew when the labels or their words change, and when a labelled collection is updated."""
    return _noted(database, "edition") or ""


def renew_edition(database: Database) -> None:
    _note(database, "edition", uuid.uuid4().hex)


def known_words(database: Database) -> Vocabulary | None:
    """The remembered words, or else those of the collection's things."""
    remembered = _noted(database, "vocabulary")
    [own] = database.execute("SELECT max(value) FROM settings WHERE name = 'vocabulary'").fetchone()
    # No other setting is read, so that damage to one does not stop an export of the labels.
    return _vocabulary_of(remembered or own or "null")


def teaching_words(database: Database) -> Vocabulary | None:
    """The known words, or else those of the labels, if they name both an object and an attribute."""
    known = known_words(database)
    if known:
        return known
    words = defaultdict[str, set[str]](set)
    for label in read_labels(database):
        for column, word in [*label.words.items(), (OBJECT_COLUMN, label.thing)]:
            if word and word != NONE_OF_THESE:
                words[column].add(word)
    groups = {column: sorted(words[column]) for column in sorted(words)}
    objects = groups.pop(OBJECT_COLUMN, None)
    return Vocabulary(groups, objects) if groups and objects else None


def note_asked(database: Database, photos: Mapping[int, bool]) -> None:
    """A label that was given unasked stays one of the fair sample."""
    note = "INSERT OR IGNORE INTO asked SELECT ?1, ?2 AND NOT EXISTS (SELECT 1 FROM labels WHERE photo = ?1)"
    database.executemany(note, [(int(photo), bool(is_chosen)) for photo, is_chosen in photos.items()])


@kept
def _vocabulary_of(text: str) -> Vocabulary | None:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise sqlite3.DatabaseError("its setting 'vocabulary' is damaged") from error
    return Vocabulary.load(fields) if fields else None


def _given(database: Database, item: object, words: object) -> Given:
    where = f"The label of {item!r}"
    its_id, thing, box = (*item, None)[:3] if isinstance(item, tuple) and len(item) in (2, 3) else (item, None, None)
    with naming(where):
        if not isinstance(words, Mapping):
            raise DatasetError(f"It is {reprlib.repr(words)}. Give each word its column, as in {_EXAMPLE}.")
        return Given(where, require_photo(database, its_id), thing, words, None if box is None else check_box(box))


def _remember(database: Database, words: Vocabulary) -> None:
    fields = json.dumps(fields_of(words))
    if fields != _noted(database, "vocabulary"):
        _note(database, "vocabulary", fields)
        renew_edition(database)


def _note(database: Database, name: str, value: str) -> None:
    database.execute("INSERT OR REPLACE INTO teaching VALUES (?, ?)", [name, value])


def _noted(database: Database, name: str) -> str | None:
    value: str | None = database.execute("SELECT max(value) FROM teaching WHERE name = ?", [name]).fetchone()[0]
    return value
