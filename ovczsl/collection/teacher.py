"""What a collection learns from its labels, and which labels it asks for. No photo is read."""

import json
import os
import threading
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral

import numpy as np
from cachetools import LRUCache

from ovczsl.arrays import Flags, Positions, Vectors
from ovczsl.collection.connections import is_writable
from ovczsl.collection.items import Items, cells_of
from ovczsl.collection.labels import (
    Item,
    LabelledThings,
    Labels,
    StoredLabel,
    labels_edition,
    read_labels,
    read_skipped,
    teaching_words,
)
from ovczsl.collection.open_things import OpenThings
from ovczsl.collection.photo_ids import id_of
from ovczsl.collection.sample import Drawn, Sample, distinct_photos
from ovczsl.collection.store import CAN_BE_FOUND, Settings, Store
from ovczsl.errors import OvczslError
from ovczsl.formats.folder.names import folder_path
from ovczsl.formats.folder.trained_photos import was_trained_on
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.questions import Box, check_accuracy
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.keeping import kept
from ovczsl.learn.choosing import choose
from ovczsl.learn.columns import OBJECT_COLUMN, OTHER, UNLABELLED, Answers, Columns
from ovczsl.learn.teaching import MOST_UNLABELLED, Lesson, teach, teaching_rows
from ovczsl.learn.trust import Promise, promise_of
from ovczsl.model.model import Model

MAX_ASKED = 2000
# Choosing needs several times as many photos as it takes.
_CANDIDATES_PER_ASKED = 4
_LESSONS_KEPT = 4
_CONTENTS = "SELECT content FROM photos WHERE number IN (SELECT value FROM json_each(?))"
_SHOWN = f"SELECT coalesce(id, path), path FROM photos WHERE number = ? AND {CAN_BE_FOUND}"


@dataclass(frozen=True)
class ReviewItem:
    """A photo, or one `thing` in it, that is worth a label.

    >>> photos = ovczsl.Collection.open("to-review")
    >>> _ = photos.update(["examples/apple.png"])
    >>> photos.to_review({"attributes": {"colour": ["red", "blue"]}, "objects": ["apple", "shoe"]})[0].guess
    {'object': 'apple', 'colour': 'red'}

    `guess` has a word for each column that applies, and `scores` says how likely each is. A label that the photo
    already has is its guess, with a score of 1.
    """

    id: str
    image: str
    guess: dict[str, str]
    scores: dict[str, float]
    thing: str | None = None
    box: Box | None = None

    @property
    def key(self) -> Item:
        """What `Collection.label` takes for it."""
        return (self.id, self.thing, self.box) if self.thing and self.box else self.id


# Also, by each photo's number, whether it was chosen for its doubt or variety rather than at random.
_Batch = tuple[list[ReviewItem], dict[int, bool]]


@dataclass(frozen=True, eq=False)
class Lessons:
    """What a collection knows for one vocabulary, at one state.

    `places`, `held_out` and `is_held_out` have a row for each of the `items`. An answer is held out unless the model's
    folder was trained on that photo.
    """

    words: Vocabulary
    model: Model
    columns: Columns
    labels: list[StoredLabel]
    items: Items
    places: Positions
    held_out: Answers
    is_held_out: Flags
    unlabelled: Vectors

    def promises(self, accuracy: float) -> dict[str, Promise]:
        check_accuracy(accuracy)
        others = self._unlabelled_answers
        promises = {}
        for column, name in enumerate(self.columns.names):
            rows, is_right = self._judged(column)
            promises[name] = promise_of(
                self.held_out.scores[rows, column],
                is_right,
                accuracy,
                is_random=self._is_random[rows],
                others=others.scores[others.places[:, column] >= 0, column],
            )
        return promises

    def held_out_accuracy(self) -> dict[str, float | None]:
        """By column, on the photos that were not chosen for their doubt."""
        shares = {}
        for column, name in enumerate(self.columns.names):
            rows, is_right = self._judged(column)
            fair = is_right[self._is_random[rows]]
            shares[name] = float(fair.mean()) if len(fair) else None
        return shares

    @property
    def has_label(self) -> Flags:
        """A label in a column that the vocabulary lacks does not count."""
        return np.asarray((self.places != UNLABELLED).any(axis=1))

    @cached_property
    def known_answers(self) -> Answers:
        """For the items, with each object as it was labelled."""
        return self.columns.answers(self.items.vectors, self.places[:, 0].clip(-1))

    @cached_property
    def _unlabelled_answers(self) -> Answers:
        return self.columns.answers(self.unlabelled)

    @cached_property
    def _is_random(self) -> Flags:
        return np.array([not label.is_chosen for label in self.items.labels], bool)

    def _judged(self, column: int) -> tuple[Positions, Flags]:
        """The items whose held-out answer can be judged, and which are right. Copies count once.

        An answer in a group that the true object does not have is wrong, although no label says so.
        """
        answers = self.held_out.places[:, column]
        labels = self.places[:, column]
        has_no_such_group = (self.places[:, 0] >= 0) & (self.known_answers.places[:, column] < 0)
        rows = np.flatnonzero(self.is_held_out & (answers >= 0) & ((labels != UNLABELLED) | has_no_such_group))
        first = {(self.items.contents[row], self.items.labels[row].mark): row for row in rows[::-1]}
        rows = np.array(sorted(first.values()), np.int64)
        return rows, answers[rows] == labels[rows]


class Teacher:
    """It is safe to share between threads."""

    def __init__(self, store: Store, model: Model) -> None:
        self._store = store
        self._model = model
        self._columns_of = kept(partial(Columns, model.scorer), _LESSONS_KEPT)
        self._unlabelled = Sample()
        self._candidates = Sample()
        self._labels: dict[object, list[StoredLabel]] = {}
        self._lock = threading.Lock()
        self._kept: LRUCache[object, Lessons] = LRUCache(_LESSONS_KEPT)

    def has_own_model(self, database: Database) -> bool:
        """What a collection has learnt is not used with another model."""
        return folder_path(self._model.name).resolve() == folder_path(Settings.of(database).model).resolve()

    def labels(self, database: Database) -> list[StoredLabel]:
        """They are read again only when they have changed."""
        state = (Settings.of(database).edition, labels_edition(database))
        known = self._labels
        if state not in known:
            known = {state: read_labels(database)}
            self._labels = known
        return known[state]

    def lessons(self, database: Database, words: Vocabulary | None = None, learn: bool = True) -> Lessons:
        """Without `learn`, the model is measured as it is."""
        words = words or teaching_words(database) or self._model.scorer.own_vocabulary
        state = (Settings.of(database).edition, labels_edition(database), words, learn)
        with self._lock:
            if state not in self._kept:
                self._kept[state] = self._learn(database, words, learn and can_be_taught(self._model))
            return self._kept[state]

    def to_review(self, words: Vocabulary | None, count: int, things: bool = False) -> list[ReviewItem]:
        if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= count <= MAX_ASKED:
            raise OvczslError(f"count is {count!r}. Give a whole number from 1 to {MAX_ASKED:,}.")
        with self._store.reading() as database:
            Settings.of(database).check_is_whole(self._store.folder, with_things=things)
            lessons = self.lessons(database, words, learn=self.has_own_model(database))
            skipped = {content for (content,) in database.execute(_CONTENTS, [json.dumps([*read_skipped(database)])])}
            batch, asked = (self._things_to_ask if things else self._photos_to_ask)(database, lessons, skipped, count)
            has_new_words = words is not None and words != teaching_words(database)
        if is_writable(self._store.folder):
            labels = Labels(self._store)
            labels.note_asked(asked)
            if has_new_words:
                labels.remember_words(lessons.words)
        return batch

    def _photos_to_ask(self, database: Database, lessons: Lessons, skipped: set[int], count: int) -> _Batch:
        left_out = skipped | set(lessons.items.contents[lessons.has_label].tolist())
        candidates = self._candidates.draw(database, max(MOST_UNLABELLED, _CANDIDATES_PER_ASKED * count), left_out)
        batch, asked = _chosen(database, lessons, candidates, count)
        if len(batch) == len(candidates.photos) < count:
            batch += _partly_labelled(database, lessons, skipped, count - len(batch))
        return batch, asked

    def _things_to_ask(self, database: Database, lessons: Lessons, skipped: set[int], count: int) -> _Batch:
        if not Settings.of(database).vocabulary:
            raise OvczslError(f"{self._store.folder} has no things to review. Run `ovczsl index` with --vocabulary.")
        columns = lessons.columns
        objects = {word_key(word): place for place, word in enumerate(columns.words[0])}
        photos = (photo for photo, _ in distinct_photos(database, skipped))
        wanted = max(MOST_UNLABELLED, _CANDIDATES_PER_ASKED * count)
        free = OpenThings.read(database, photos, LabelledThings(database, lessons.labels), objects.keys(), wanted)
        if not free.things:
            return [], {}
        rows, is_random = choose(columns, free.vectors, lessons.items.vectors[lessons.has_label], count, seed=0)
        answers = columns.answers(free.vectors[rows], np.array([objects[free.things[row].object] for row in rows]))
        batch = []
        asked: dict[int, bool] = {}
        for turn, row in enumerate(rows):
            photo = free.photos[row]
            thing = free.things[row]
            [item] = _shown(database, photo, columns, answers, turn, {})
            scores = item.scores | {OBJECT_COLUMN: thing.score}
            batch.append(replace(item, scores=scores, thing=item.guess[OBJECT_COLUMN], box=thing.box))
            asked[photo] = asked.get(photo, False) or not is_random[turn]
        return batch, asked

    def _learn(self, database: Database, words: Vocabulary, learn: bool) -> Lessons:
        model = self._model
        columns = self._columns_of(words)
        labels = self.labels(database)
        items = Items.read(database, labels)
        places = columns.places_of(map(cells_of, items.labels))
        teaches = teaching_rows(places)
        unlabelled = self._unlabelled.draw(database, MOST_UNLABELLED, set(items.contents[teaches].tolist())).vectors
        is_held_out = ~was_trained_on(model.folder, items.digests)
        answers = columns.answers(items.vectors)
        as_it_is = Lessons(words, model, columns, labels, items, places, answers, is_held_out, unlabelled)
        if not learn or not teaches.any():
            return as_it_is
        taught = _taught(as_it_is)
        if model.scorer.heads and _count_right(as_it_is, is_held_out) >= _count_right(taught, is_held_out):
            return as_it_is
        return taught


def can_be_taught(model: Model) -> bool:
    return model.scorer.encoding == "words" and model.folder.manifest.pair_network is None


def _taught(lessons: Lessons) -> Lessons:
    """The same, with the model's pretrained encoders taught. An item that teaches nothing is held out by that."""
    items = lessons.items
    rows = teaching_rows(lessons.places)
    pretrained = lessons.model.with_heads(None)
    lesson = Lesson(items.vectors[rows], lessons.places[rows], items.contents[rows], lessons.unlabelled)
    untaught = Columns(pretrained.scorer, lessons.words) if lessons.model.scorer.heads else lessons.columns
    taught = teach(untaught, lesson)
    model = pretrained.with_heads(taught.heads)
    columns = Columns(model.scorer, lessons.words)
    both = Answers.join([taught.held_out, columns.answers(items.vectors[~rows])])
    order = np.argsort(np.concatenate([np.flatnonzero(rows), np.flatnonzero(~rows)]))
    held_out = Answers(both.places[order], both.scores[order])
    return replace(lessons, model=model, columns=columns, held_out=held_out, is_held_out=np.ones(len(rows), bool))


def _count_right(lessons: Lessons, rows: Flags) -> int:
    return int(lessons.held_out.are_right(lessons.places)[rows].sum())


def _chosen(database: Database, lessons: Lessons, candidates: Drawn, count: int) -> _Batch:
    if not candidates.photos:
        return [], {}
    labelled = lessons.items.vectors[lessons.has_label]
    rows, is_random = choose(lessons.columns, candidates.vectors, labelled, count, seed=0)
    answers = lessons.columns.answers(candidates.vectors[rows])
    photos = [candidates.photos[row] for row in rows]
    batch = []
    for row, photo in enumerate(photos):
        batch += _shown(database, photo, lessons.columns, answers, row, {})
    return batch, dict(zip(photos, (~is_random).tolist(), strict=True))


def _partly_labelled(database: Database, lessons: Lessons, skipped: set[int], count: int) -> list[ReviewItem]:
    """Photos that lack a column which applies to them, the most doubtful first."""
    items = lessons.items
    answers = lessons.known_answers
    is_missing = (lessons.places == UNLABELLED) & (answers.places >= 0) & (lessons.places[:, :1] != OTHER)
    is_partly = items.is_photo & lessons.has_label & is_missing.any(axis=1)
    done = skipped | set(items.contents[items.is_photo & lessons.has_label & ~is_partly].tolist())
    rows = np.flatnonzero(is_partly)
    batch: list[ReviewItem] = []
    for row in rows[np.argsort(np.where(is_missing, answers.scores, 1)[rows].min(axis=1), kind="stable")]:
        label = items.labels[row]
        if items.contents[row] not in done:
            shown = _shown(database, label.photo, lessons.columns, answers, row, label.words)
            done.update([items.contents[row]] if shown else [])
            batch += shown
        if len(batch) == count:
            break
    return batch


def _shown(
    database: Database, photo: int, columns: Columns, answers: Answers, row: int, given: dict[str, str]
) -> list[ReviewItem]:
    """Nothing, if the photo is set aside."""
    labelled = {word_key(name): word for name, word in given.items()}
    guess = {}
    scores = {}
    for name, words, place, score in zip(
        columns.names, columns.words, answers.places[row], answers.scores[row], strict=True
    ):
        if word_key(name) in labelled:
            guess[name] = labelled[word_key(name)]
            scores[name] = 1.0
        elif place >= 0:
            guess[name] = words[place]
            scores[name] = float(score)
    found = database.execute(_SHOWN, [photo])
    return [ReviewItem(id_of(database, photo, its_id), os.fsdecode(path), guess, scores) for its_id, path in found]
