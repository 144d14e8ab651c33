"""From a search to its query: a subject, narrowed by further attributes and by what must be absent."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovczsl.arrays import Scores, Vectors, row_products, softmax, unit
from ovczsl.collection import queries
from ovczsl.collection.asking import Search
from ovczsl.collection.free_text import Reader
from ovczsl.collection.hits import LEAST_MATCH, ReadAs
from ovczsl.collection.labels import teaching_words
from ovczsl.collection.match import Matcher
from ovczsl.collection.packing import Packed
from ovczsl.collection.queries import Query
from ovczsl.collection.store import Settings
from ovczsl.collection.taught_queries import as_taught, labelled_for, lessons_for, taught_probability
from ovczsl.collection.teacher import Teacher
from ovczsl.collection.word_shares import ANY_OBJECT, Share, rivals_of, share_against_absence, share_of
from ovczsl.embeddings.texts import encode_words
from ovczsl.fitted import CHANGING
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, everyday_vocabulary
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, WordList
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model

_PHOTOS_WITH = "SELECT photos.number FROM things JOIN photos USING (content) WHERE object = ? AND score >= ?"
# A long group would span most of the space, and leave nothing of the photo.
_MOST_DIRECTIONS = 24
_LEAST_SHARE = 1e-30


class Planner:
    """For one search, within one reading of the collection."""

    def __init__(
        self, model: Model, teacher: Teacher, matcher: Matcher, database: Database, settings: Settings, folder: Path
    ) -> None:
        self._matcher = matcher
        self._folder = folder
        self._model = model
        self._teacher = teacher
        self._database = database
        self._settings = settings
        self._described = settings.words
        self._stored = WordList("objects", self._described.objects if self._described else ())

    def plan(self, asked: Search) -> tuple[Query, ReadAs | None]:
        # While its things are missing, a collection can still rank whole photos by a text.
        words = None if self._settings.lacks else self._known_words()
        search = Reader(words, self._model.scorer.absent_word).read(asked)
        is_read = asked.text is not None and search.text != asked.text
        read_as = ReadAs(search.attributes, search.object, search.without, search.text) if is_read else None
        like = search.like() if search.like else None
        query = self._in_words(search, words) if like is None else self._like(search, like, words)
        return self._matched(query, search, like, words), read_as

    def _matched(self, query: Query, search: Search, like: Vectors | None, words: Vocabulary | None) -> Query:
        sample = self._matcher.usual_photos.of(self._database) if query.is_cosine else None
        if sample is None or not len(sample):
            return query
        without = [word for word in search.without if not self._is_stored_thing(word, words)]
        thing = search.object if like is None else None
        match = self._matcher.match(sample, search.text, thing, like, search.attributes, without, self._taught)
        return query._replace(match=match)

    def _taught(self, word: str) -> Share | None:
        lessons = lessons_for(word, self._teacher, self._database)
        return taught_probability(lessons, self._database, word) if lessons else None

    def _is_stored_thing(self, word: str, words: Vocabulary | None) -> bool:
        return word in self._stored and not _is_attribute(word, words)

    def _in_words(self, search: Search, words: Vocabulary | None) -> Query:
        if search.text is not None:
            query = queries.near(self._model, self._model.embed_texts([search.text])[0])
            return self._narrowed(query, search, (), words)
        # Of several attributes none goes with the object, so that their order does not matter.
        attribute = search.attributes[0] if len(search.attributes) == 1 else None
        if attribute is None and search.object is None:
            query = Query(lambda packed: np.ones_like(packed.scales))
        else:
            query = queries.of_pair(self._model, attribute, search.object, self._described)
            query = as_taught(query, self._teacher, self._database, attribute, search.object)
        return self._narrowed(query, search, () if attribute else search.attributes, words)

    def _known_words(self) -> Vocabulary | None:
        """Those of the stored things, or else those of the labels."""
        has_labels = not self._described and self._teacher.labels(self._database)
        return teaching_words(self._database) if has_labels else self._described

    def _like(self, search: Search, vector: Vectors, words: Vocabulary | None) -> Query:
        if not search.attributes:
            return self._narrowed(queries.near(self._model, vector), search, (), words)
        thing = search.object or self._stored_object_of(vector)
        search = replace(search, object=thing)
        changed = self._directions(search.attributes, thing, words)
        kept = unit(vector - vector @ changed.T @ changed) if len(changed) else unit(vector)

        def likeness(packed: Packed) -> Scores:
            vectors = unit(packed.vectors())
            lost = np.square(vectors @ changed.T).sum(axis=1) if len(changed) else 0
            return np.asarray(row_products(vectors, kept) / np.sqrt(np.clip(1 - lost, _LEAST_SHARE, 1)))

        if thing is None or thing not in self._stored:
            kinship = self._kinship(vector)
            query = Query(lambda packed: likeness(packed) + kinship(packed.vectors()), is_cosine=True)
            return self._narrowed(query, search, search.attributes, words)

        # A thing's own score multiplies this, so it counts as a probability.
        query = Query(lambda packed: likeness(packed).clip(0, 1), object=word_key(thing))
        return self._narrowed(query, search, search.attributes, words)

    def _kinship(self, vector: Vectors) -> Share:
        """What a photo loses if other everyday objects fit it than fit this one."""
        reader = self._model.scorer.word_reader
        if reader is None:
            return lambda vectors: np.zeros(len(vectors), np.float32)
        objects = CHANGING.kind_scale * unit(encode_words(*reader, everyday_vocabulary().objects))
        own = np.sqrt(softmax(row_products(objects, unit(vector))))

        def loss(vectors: Vectors) -> Scores:
            overlap = row_products(np.sqrt(softmax(unit(vectors) @ objects.T)), own)
            return np.asarray(CHANGING.kinship_weight * np.log(overlap.clip(_LEAST_SHARE)))

        return loss

    def _stored_object_of(self, vector: Vectors) -> str | None:
        """The photo's object, if it is more likely one of the collection's than another everyday one."""
        if not self._stored.words or not self._model.has_joint_space or self._settings.lacks:
            return None
        objects = self._stored.words
        others = [word for word in everyday_vocabulary().objects if word not in self._stored]
        cosines = row_products(self._model.embed_texts([*objects, *others]), unit(vector))
        shares = softmax(self._model.scorer.logit_scale * cosines)[: len(objects)]
        return objects[int(shares.argmax())] if shares.sum() >= LEAST_MATCH else None

    def _directions(self, attributes: Sequence[str], thing: str | None, words: Vocabulary | None) -> Vectors:
        """Orthonormal rows that span the differences between each attribute and its rivals."""
        spans = []
        for word in attributes if self._model.has_joint_space else ():
            if rivals := rivals_of(self._model.scorer, word, words)[:_MOST_DIRECTIONS]:
                parts, rows = self._model.scorer.pair_vectors(Vocabulary([word, *rivals], [thing or ANY_OBJECT]))
                pairs = parts[rows].reshape(len(rows), -1, parts.shape[1]).sum(axis=1)
                spans.append(pairs[1:] - pairs[0])
        return np.linalg.qr(np.concatenate(spans).T)[0].T if spans else np.empty((0, 0), np.float32)

    def _narrowed(self, query: Query, search: Search, attributes: Sequence[str], words: Vocabulary | None) -> Query:
        """An approximate index cannot follow a product, so every vector is scored."""
        if not attributes and not search.without:
            return query
        labelled = labelled_for(search, self._teacher, self._database)
        # A stored object is absent from the whole photo, and any other word from what is ranked.
        things = [word for word in search.without if self._is_stored_thing(word, words)]
        if things:
            self._settings.check_is_whole(self._folder, with_things=True)
            rows = (self._database.execute(_PHOTOS_WITH, [word_key(word), LEAST_MATCH]) for word in things)
            having = {photo for some in rows for (photo,) in some}
            labelled = labelled._replace(fitting=labelled.fitting - having, otherwise=labelled.otherwise | having)
        wanted = [self._share(word, query, search, words) for word in attributes]
        lacking = [self._lack(word, query, search, words) for word in search.without if word not in things]
        weight = CHANGING.changed_weight if search.like else 1 / self._model.scorer.logit_scale

        def share(packed: Packed) -> Scores:
            vectors = packed.vectors()
            factors = [factor(vectors) for factor in (*wanted, *lacking)]
            return np.asarray(np.prod([np.ones_like(packed.scales), *factors], axis=0), np.float32)

        def score(packed: Packed) -> Scores:
            if query.is_cosine:
                return np.asarray(query.score(packed) + weight * np.log(share(packed).clip(_LEAST_SHARE)))
            return query.score(packed) * share(packed)

        return query._replace(score=score, direction=None, labelled=labelled)

    def _lack(self, word: str, query: Query, search: Search, words: Vocabulary | None) -> Share:
        """A cosine favours the typical photo, which is often the unwanted one, so there an absence counts for more."""
        share = self._share(word, query, search, words)
        scorer = self._model.scorer
        if not query.is_cosine or not scorer.word_reader:
            return lambda vectors: 1 - share(vectors)
        # Among its rivals a word may lose to one that means much the same, as "fresh" does to "unripe".
        alone = share_against_absence(scorer, word, _subject_of(search))
        power = 1 if search.like and search.attributes else CHANGING.absence_weight
        return lambda vectors: (1 - np.maximum(share(vectors), alone(vectors))) ** power

    def _share(self, word: str, query: Query, search: Search, words: Vocabulary | None) -> Share:
        lessons = lessons_for(word, self._teacher, self._database)
        if lessons and not query.object and (taught := taught_probability(lessons, self._database, word)):
            return taught
        is_changed = search.like and not query.object and word in search.attributes
        usual = self._matcher.usual_photos.of(self._database) if is_changed else None
        scorer = (lessons.model if lessons else self._model).scorer
        return share_of(scorer, word, _subject_of(search), words, search.attributes, usual)


def _subject_of(search: Search) -> str | None:
    return search.object or (search.text if search.text and len(search.text) <= MAX_WORD_LENGTH else None)


def _is_attribute(word: str, words: Vocabulary | None) -> bool:
    return words is not None and word in WordList("attributes", words.attributes)
