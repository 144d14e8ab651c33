"""What a trained folder adds to the scores of the words and pairs that it was trained on."""

from collections.abc import Sequence

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import PRIORS_NAME
from ovczsl.runtime.session import Session, embed
from ovczsl.scoring.search import LogitOffsets
from ovczsl.vocabulary.numbering import PairPositions
from ovczsl.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.vocabulary.words import spoken


def seen_words(pairs: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """The order of attributes and of objects in a folder's tables."""
    return sorted({attribute for attribute, _ in pairs}), sorted({thing for _, thing in pairs})


def places_among(words: Sequence[str], seen: Sequence[str]) -> Positions:
    """Each word's position in `seen`, or -1. "faux fur" is the word that training spelt "Faux.Fur"."""
    place = {spoken(word): number for number, word in enumerate(seen)}
    return np.array([place.get(spoken(word), -1) for word in words], dtype=np.int64)


class Corrections:
    """The image head, the seen-unseen bias and the feasibility prior, for one vocabulary."""

    def __init__(self, folder: ModelFolder, vocabulary: Vocabulary, head: Session | None) -> None:
        manifest = folder.manifest
        attributes, objects = seen_words(manifest.seen_pairs)
        seen_at = tuple(map(places_among, zip(*manifest.seen_pairs, strict=True), (attributes, objects)))
        offsets = np.zeros((len(attributes), len(objects)), np.float32)
        if PRIORS_NAME in manifest.files:
            offsets += np.load(folder.verified(PRIORS_NAME), allow_pickle=False)
        offsets[seen_at] -= manifest.calibration.seen_bias
        is_special = offsets != 0
        is_special[seen_at] = True

        places = places_among(vocabulary.attributes, attributes), places_among(vocabulary.objects, objects)
        self._pairs = _marked_pairs(vocabulary, places, is_special)
        self._offsets = offsets[places[0][self._pairs[:, 0]], places[1][self._pairs[:, 1]]]
        self._head, self._seen_word_count = head, len(attributes) + len(objects)
        self._columns = places[0], np.where(places[1] < 0, -1, len(attributes) + places[1])

    def apply(self, images: Vectors, scale: float = 1.0) -> tuple[Vectors, LogitOffsets]:
        """What to search with, and what to add, for one image or a batch. `scale` turns scores into logits."""
        # The last column stays zero, for the words that training never had.
        of_words = np.zeros((*images.shape[:-1], self._seen_word_count + 1), np.float32)
        if self._head:
            outputs = embed(self._head, {"images": np.atleast_2d(images)}).reshape(*images.shape[:-1], -1)
            images, added = np.split(outputs, [images.shape[-1]], axis=-1)
            of_words[..., : added.shape[-1]] = scale * added
        attributes, objects = (of_words[..., columns] for columns in self._columns)
        return images, LogitOffsets(attributes, objects, self._pairs, scale * self._offsets)


def _marked_pairs(vocabulary: Vocabulary, places: tuple[Positions, Positions], marks: np.ndarray) -> PairPositions:
    """The vocabulary's pairs that are marked in a grid of the seen words."""
    attributes, objects = (np.flatnonzero(side >= 0) for side in places)
    rows, columns = np.nonzero(marks[np.ix_(places[0][attributes], places[1][objects])])
    pairs = np.stack([attributes[rows], objects[columns]], axis=1)
    return pairs[numbering_of(vocabulary).has(pairs)]
