"""What a trained folder adds to the scores of the words and pairs that it was trained on."""

from collections.abc import Sequence

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import PRIORS_NAME
from ovczsl.scoring.heads import WordHeads
from ovczsl.scoring.search import LogitOffsets
from ovczsl.vocabulary.numbering import PairPositions
from ovczsl.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.vocabulary.words import spoken, word_key


def places_among(words: Sequence[str], seen: Sequence[str]) -> Positions:
    """Each word's position in `seen`, or -1. "faux fur" is the word that training spelt "Faux.Fur"."""
    place = {spoken(word): number for number, word in enumerate(seen)}
    return np.array([place.get(spoken(word), -1) for word in words], dtype=np.int64)


class Corrections:
    """The heads, the seen-unseen bias and the pairs' priors, for one vocabulary.

    A word that training had in several groups takes its head in `group`, or else in the first of them.
    """

    def __init__(self, folder: ModelFolder, vocabulary: Vocabulary, heads: WordHeads, group: str | None) -> None:
        manifest = folder.manifest
        attributes = [word for words in heads.groups.values() for word in words]
        offsets = np.zeros((len(attributes), len(heads.objects)), np.float32)
        if PRIORS_NAME in manifest.files:
            offsets += np.load(folder.verified(PRIORS_NAME), allow_pickle=False)
        seen_attributes, seen_objects = zip(*manifest.seen_pairs, strict=True)
        seen_at = _rows_of(seen_attributes, heads, group), places_among(seen_objects, heads.objects)
        offsets[seen_at] -= manifest.calibration.seen_bias

        places = _rows_of(vocabulary.attributes, heads, group), places_among(vocabulary.objects, heads.objects)
        self._pairs = _marked_pairs(vocabulary, places, offsets != 0)
        self._offsets = offsets[places[0][self._pairs[:, 0]], places[1][self._pairs[:, 1]]]
        self._heads, self._seen_word_count = heads, len(attributes) + len(heads.objects)
        self._columns = places[0], np.where(places[1] < 0, -1, len(attributes) + places[1])

    def apply(self, images: Vectors, scale: float = 1.0) -> tuple[Vectors, LogitOffsets]:
        """What to search with, and what to add, for one image or a batch. `scale` turns scores into logits."""
        # The last column stays zero, for the words that training never had.
        of_words = np.zeros((*images.shape[:-1], self._seen_word_count + 1), np.float32)
        images, added = self._heads.apply(images)
        of_words[..., : added.shape[-1]] = scale * added
        attributes, objects = (of_words[..., columns] for columns in self._columns)
        return images, LogitOffsets(attributes, objects, self._pairs, scale * self._offsets)


def _rows_of(attributes: Sequence[str], heads: WordHeads, group: str | None) -> Positions:
    rows, start = np.full(len(attributes), -1), 0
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
