"""What `Heads` add to the scores of the words and pairs that it was trained on."""

from collections.abc import Sequence

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.vocabulary.numbering import PairPositions
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.inputs.vocabulary.words import spoken, word_key
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.search import Offsets


def places_among(words: Sequence[str], seen: Sequence[str]) -> Positions:
    """Each word's position in `seen`, or -1. "faux fur" is the word that training spelt "Faux.Fur"."""
    place = {spoken(word): number for number, word in enumerate(seen)}
    return np.array([place.get(spoken(word), -1) for word in words], dtype=np.int64)


class Corrections:
    """The heads, the seen-unseen bias and the pairs' priors, for one vocabulary.

    A word that training had in several groups takes its head in `group`, or else in the first of them.
    """

    def __init__(self, heads: Heads, vocabulary: Vocabulary, group: str | None) -> None:
        words = heads.words
        attribute_count = sum(map(len, words.groups.values()))
        offsets = np.zeros((attribute_count, len(words.objects)), np.float32)
        if heads.priors is not None:
            offsets += heads.priors
        if heads.seen_bias:
            attributes, objects = zip(*heads.seen_pairs, strict=True)
            offsets[_rows_of(attributes, words, group), places_among(objects, words.objects)] -= heads.seen_bias

        rows = _rows_of(vocabulary.attributes, words, group)
        columns = places_among(vocabulary.objects, words.objects)
        self._heads = heads
        self._pairs = _marked_pairs(vocabulary, (rows, columns), offsets != 0)
        self._offsets = offsets[rows[self._pairs[:, 0]], columns[self._pairs[:, 1]]]
        self._word_count = attribute_count + len(words.objects)
        self._attributes = rows
        self._objects = np.where(columns < 0, -1, attribute_count + columns)

    def apply(self, images: Vectors) -> tuple[Vectors, Offsets]:
        """The vectors to score with, and what to add to their scores."""
        images, added = self._heads.apply(images)
        # The last column stays zero, for the words that training never had.
        of_words = np.zeros((len(images), self._word_count + 1), np.float32)
        of_words[:, : added.shape[1]] = added
        return images, Offsets(of_words[:, self._attributes], of_words[:, self._objects], self._pairs, self._offsets)


def _rows_of(attributes: Sequence[str], heads: HeadWords, group: str | None) -> Positions:
    rows = np.full(len(attributes), -1)
    start = 0
    for name, words in heads.groups.items():
        places = places_among(attributes, words)
        rows = np.where((places >= 0) & ((rows < 0) | (word_key(name) == word_key(group or ""))), start + places, rows)
        start += len(words)
    return rows


def _marked_pairs(vocabulary: Vocabulary, places: tuple[Positions, Positions], marks: np.ndarray) -> PairPositions:
    """The vocabulary's pairs that are marked in a grid of the seen words."""
    attributes, objects = (np.flatnonzero(side >= 0) for side in places)
    rows, columns = np.nonzero(marks[np.ix_(places[0][attributes], places[1][objects])])
    pairs = np.stack([attributes[rows], objects[columns]], axis=1)
    return pairs[numbering_of(vocabulary).has(pairs)]
