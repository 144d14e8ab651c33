"""A search for an attribute or an object, in a collection that has labels."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from ovczsl.arrays import Scores, Vectors, unit
from ovczsl.collection import queries
from ovczsl.collection.approximate import has_index
from ovczsl.collection.asking import Search
from ovczsl.collection.items import cells_of
from ovczsl.collection.labels import LabelledThings, StoredLabel, teaching_words
from ovczsl.collection.queries import Labelled, Query
from ovczsl.collection.store import Settings
from ovczsl.collection.teacher import Lessons, Teacher
from ovczsl.errors import VocabularyError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.questions import Box
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, groups_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import OBJECT_COLUMN, Columns
from ovczsl.learn.teaching import MOST_UNLABELLED
from ovczsl.progress import log

# Differences among the hopeless photos, and among the certain ones, must not decide the direction.
_LEAST_SHARE = 1e-3

# A label's words by column, all as keys.
Cells = dict[str, str]


def as_taught(untaught: Query, teacher: Teacher, database: Database, attribute: str | None, thing: str | None) -> Query:
    """Labels settle their own photos, and what they taught ranks the others."""
    labels = teacher.labels(database) if teacher.has_own_model(database) else []
    if not labels:
        return untaught
    words = teaching_words(database)
    asked = _Asked(attribute, thing, words)
    labelled = _labelled(labels, LabelledThings(database, labels), asked.object, asked.verdict)
    if not asked.groups and not asked.has_known_object:
        return untaught._replace(labelled=labelled)
    lessons = _lessons(teacher, database, words)
    if lessons is None:
        return untaught._replace(labelled=labelled)
    probability = None if untaught.object else _probability(lessons.columns, asked)
    if probability is None:
        query = queries.of_pair(lessons.model, attribute, thing, Settings.of(database).words)
        return query._replace(labelled=labelled)
    direction = _direction(lessons, probability) if has_index(database) else None
    return Query(lambda packed: probability(packed.vectors()), direction, labelled=labelled)


def labelled_for(search: Search, teacher: Teacher, database: Database) -> Labelled:
    """A label can rule a photo out of any search, but it cannot say that one fits a text or is like a photo."""
    labels = teacher.labels(database) if teacher.has_own_model(database) else []
    if not labels:
        return Labelled()
    words = teaching_words(database)
    wanted = [_Asked(word, search.object, words) for word in search.attributes or [None]]
    unwanted = [_asked_alone(word, words) for word in search.without]

    def verdict(cells: Cells) -> bool | None:
        verdicts = [asked.verdict(cells) for asked in wanted]
        verdicts += [None if (has := asked.verdict(cells)) is None else not has for asked in unwanted]
        if False in verdicts:
            return False
        return None if None in verdicts or search.text is not None or search.like else True

    return _labelled(labels, LabelledThings(database, labels), wanted[0].object, verdict)


def lessons_for(word: str, teacher: Teacher, database: Database) -> Lessons | None:
    """What the labels taught, if they can teach and this is one of their words."""
    if not teacher.has_own_model(database) or not teacher.labels(database):
        return None
    words = teaching_words(database)
    asked = _asked_alone(word, words)
    return _lessons(teacher, database, words) if asked.groups or asked.has_known_object else None


def taught_probability(lessons: Lessons, database: Database, word: str) -> Callable[[Vectors], Scores] | None:
    """That a whole photo has an attribute or an object."""
    return _probability(lessons.columns, _asked_alone(word, teaching_words(database)))


def _lessons(teacher: Teacher, database: Database, words: Vocabulary | None) -> Lessons | None:
    try:
        return teacher.lessons(database, words)
    except VocabularyError as error:
        log.warning(f"The search gives labels back, but cannot learn from them. {error}")
        return None


class _Asked:
    """A query's words and the `groups` that have its attribute, as keys."""

    def __init__(self, attribute: str | None, thing: str | None, words: Vocabulary | None) -> None:
        self.attribute = attribute and word_key(attribute)
        self.object = thing and word_key(thing)
        self.has_known_object = words is not None and self.object in set(map(word_key, words.objects))
        self.groups = []
        if words:
            is_asked = np.array([word_key(word) == self.attribute for word in words.attributes])
            self.groups = [word_key(group.name) for group in groups_of(words) if is_asked[group.attributes].any()]

    def verdict(self, cells: Cells) -> bool | None:
        """Whether a label fits, or None if it does not say. It speaks against a word only in that word's column."""
        its_object = cells.get(OBJECT_COLUMN)
        has_attribute = any(word == self.attribute for name, word in cells.items() if name != OBJECT_COLUMN)
        if (has_attribute or not self.attribute) and self.object in (None, its_object):
            return True
        has_other_attribute = bool(self.groups) and not has_attribute and all(name in cells for name in self.groups)
        has_other_object = self.has_known_object and its_object not in (None, self.object)
        return False if has_other_attribute or has_other_object else None


def _asked_alone(word: str, words: Vocabulary | None) -> _Asked:
    """As an attribute, unless the vocabulary has it only as an object."""
    attribute, thing = _Asked(word, None, words), _Asked(None, word, words)
    return thing if thing.has_known_object and not attribute.groups else attribute


def _labelled(
    labels: list[StoredLabel], things: LabelledThings, sought: str | None, verdict: Callable[[Cells], bool | None]
) -> Labelled:
    """A label with a box speaks only for its own thing."""
    key = cache(word_key)
    fitting: dict[int, StoredLabel] = {}
    otherwise = set()
    against = defaultdict[int, list[StoredLabel]](list)
    for label in labels:
        fits = verdict({key(name): key(word) for name, word in cells_of(label).items()})
        if fits:
            fitting[label.photo] = label
        elif fits is False and label.box:
            against[label.photo].append(label)
        elif fits is False and (label.thing is None or key(label.thing) == sought):
            otherwise.add(label.photo)

    def box_in(photo: int) -> Box | None:
        thing = things.of(fitting[photo])
        return thing.box if thing else fitting[photo].box

    def rules_out(photo: int, number: int) -> bool:
        return any(thing and thing.number == number for thing in map(things.of, against.get(photo, ())))

    return Labelled(fitting.keys(), otherwise, box_in, rules_out)


def _probability(columns: Columns, asked: _Asked) -> Callable[[Vectors], Scores] | None:
    """None if the vocabulary lacks the pair, or has nothing to tell it from."""
    if asked.object and not asked.has_known_object:
        return None
    keys = [list(map(word_key, words)) for words in columns.words]
    objects = np.array([asked.object in (None, key) for key in keys[0]])
    # The attribute's group and its place there, for each group that offers it to one of those objects.
    places = [
        (group, words.index(asked.attribute))
        for group, (words, allowed) in enumerate(zip(keys[1:], columns.allowed, strict=True))
        if asked.attribute in words and allowed[words.index(asked.attribute), objects].any()
    ]
    has_rivals = not objects.all() or any(len(keys[group + 1]) > 1 for group, _ in places)
    if not has_rivals or (asked.attribute and not places):
        return None

    def of_run(vectors: Vectors) -> Scores:
        of_objects, given_object = columns.shares(columns.grids(vectors))
        if places:
            of_objects = of_objects * np.max([given_object[group][:, place] for group, place in places], axis=0)
        return np.asarray(of_objects[:, objects].sum(axis=1).clip(max=1))

    return lambda vectors: np.concatenate([of_run(vectors[run]) for run in columns.runs(len(vectors))])


def _direction(lessons: Lessons, probability: Callable[[Vectors], Scores]) -> Vectors | None:
    """For an approximate index: the direction in which the odds rise, by ridge regression on the known vectors."""
    vectors = np.concatenate([lessons.unlabelled, lessons.items.vectors[:MOST_UNLABELLED]])
    if len(vectors) < 2:
        return None
    shares = probability(vectors).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    centred = vectors - vectors.mean(axis=0)
    scatter = centred.T @ centred
    scatter += np.eye(len(scatter), dtype=np.float32) * scatter.diagonal().mean()
    return unit(np.linalg.solve(scatter, np.log(shares / (1 - shares)) @ centred))
