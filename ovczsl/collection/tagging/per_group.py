"""The job of `tag --per-group`: one row a photo, with its main thing's object and a word of each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.collection.jobs.job import Outcome
from ovczsl.collection.tagging.given import Given, Words
from ovczsl.collection.tagging.output import Layout, group_layout
from ovczsl.collection.tagging.tagger import Tagger, TagJob, error_of
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import OvczslError, VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.learn.columns import OBJECT_COLUMN, OTHER, UNLABELLED, Answers, Columns
from ovczsl.model.model import Model


@dataclass(frozen=True)
class GroupJob(TagJob):
    """With `min_scores`, a column is filled from its score up, and never where that is None."""

    vocabulary: Vocabulary
    known_column: str | None = None
    min_scores: Mapping[str, float | None] | None = None

    def encoders(self, model: Model) -> list[ImageEncoder]:
        """Among several columns, one is often close. So a quick first pass would cost more than it saves."""
        return [model.full_images]

    def tagger(self, model: Model) -> Tagger:
        header = self.layout().columns
        columns = Columns(model.scorer, self.vocabulary)
        objects = WordList("objects", self.vocabulary.objects)

        def row_of(given: Given, places: list[int], scores: list[float]) -> Outcome:
            try:
                is_known = bool(given.known) and OBJECT_COLUMN not in given.words
                known = {OBJECT_COLUMN: objects.words[objects.find(given.known, "known")]} if is_known else {}
            except VocabularyError as error:
                return self.unread(error, given)
            row: Outcome = dict.fromkeys(header)
            for name, words, place, score in zip(columns.names, columns.words, places, scores, strict=True):
                if place >= 0 and self._is_sure(name, score):
                    row |= {name: words[place], f"{name}_score": score}
            thing = known.get(OBJECT_COLUMN) or given.object or objects.words[places[0]]
            return row | _cells_of(known | given.of_main(thing)) | {"error": None}

        def tags_of(photos: Embeddings, given: Sequence[Given]) -> list[Outcome]:
            answers = self._answers(columns, photos.vectors, given)
            return list(map(row_of, given, answers.places.tolist(), answers.scores.tolist()))

        return tags_of

    def _answers(self, columns: Columns, vectors: Vectors, given: Sequence[Given]) -> Answers:
        known = columns.places_of({OBJECT_COLUMN: one.object} if one.object else {} for one in given)[:, 0]
        answers = columns.answers(vectors, known)
        answers.places[known == OTHER] = UNLABELLED  # No group is known to apply to an object outside the vocabulary.
        if self.min_scores is None or not (known >= 0).any():
            return answers
        # Accuracy was measured without the object. So that score counts, and only for a word that suits the object.
        measured = columns.answers(vectors)
        return Answers(np.where(measured.places == answers.places, measured.places, UNLABELLED), measured.scores)

    def _is_sure(self, column: str, score: float) -> bool:
        least = 0 if self.min_scores is None else self.min_scores[column]
        return least is not None and score >= least

    def failure(self, error: OvczslError) -> Outcome:
        return dict.fromkeys(self.layout().columns) | {"error": error_of(error)}

    def unread(self, error: OvczslError, given: Given) -> Outcome:
        return self.failure(error) | _cells_of(given.words)

    def settings(self) -> dict[str, str]:
        digest = digest_of(self.vocabulary, with_groups=True)
        return {"vocabulary": digest, "per-group setting": repr(bool(self.known_column))}

    def layout(self) -> Layout:
        return group_layout([group.name for group in groups_of(self.vocabulary)])


def _cells_of(words: Words) -> Outcome:
    return words | {f"{name}_score": 1.0 for name in words}
