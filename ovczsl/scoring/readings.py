"""Ranking a vocabulary that has `read_as`."""

import numpy as np

from ovczsl.arrays import Vectors, largest
from ovczsl.scoring.ranking import MAX_TOP_K, PairIndex, Ranking
from ovczsl.scoring.search import BestPairs
from ovczsl.vocabulary.vocabulary import AsRead


class ReadingsIndex(PairIndex):
    """Each reading competes as a word of its own, and the caller's word gets their sum."""

    def __init__(self, index: PairIndex, read: AsRead) -> None:
        self._index, self._owners = index, (read.attributes.owners, read.objects.owners)
        self._most_readings = int(np.bincount(self._owners[0]).max() * np.bincount(self._owners[1]).max())
        self.size_in_bytes = index.size_in_bytes

    def rank(self, image: Vectors, top_k: int) -> Ranking:
        found, match = self._index.rank(image, max(MAX_TOP_K, top_k * self._most_readings))
        attributes, objects = self._owners
        owned = np.stack([attributes[found.pairs[:, 0]], objects[found.pairs[:, 1]]], axis=1)
        pairs, places = np.unique(owned, axis=0, return_inverse=True)
        weights, attribute_weights, object_weights = (
            np.bincount(owners, values).astype(np.float64)
            for owners, values in zip((places.ravel(), attributes, objects), found[1:4], strict=True)
        )
        best = largest(weights, top_k)
        return Ranking(
            BestPairs(pairs[best], weights[best], attribute_weights, object_weights, found.rows_of_best), match
        )
