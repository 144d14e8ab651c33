"""Ranking a vocabulary that has `read_as`."""

import numpy as np

from ovczsl.arrays import Flags, Vectors, largest
from ovczsl.inputs.vocabulary.vocabulary import AsRead
from ovczsl.scoring.ranking import MAX_TOP_K, Ranker, Ranking
from ovczsl.scoring.search import BestPairs


class ReadingsRanker(Ranker):
    """Each reading competes as a word of its own, and the caller's word gets their sum."""

    def __init__(self, ranker: Ranker, read: AsRead) -> None:
        self._ranker = ranker
        self._attributes = read.attributes.owners
        self._objects = read.objects.owners
        self._most_readings = int(np.bincount(self._attributes).max() * np.bincount(self._objects).max())
        self.size_in_bytes = ranker.size_in_bytes

    def rank(self, images: Vectors, top_k: int, among: Flags | None = None) -> list[Ranking]:
        count = max(MAX_TOP_K, top_k * self._most_readings)
        rankings = self._ranker.rank(images, count, None if among is None else among[:, self._objects])
        return [Ranking(self._summed(found, top_k), match) for found, match in rankings]

    def _summed(self, found: BestPairs, top_k: int) -> BestPairs:
        owned = np.stack([self._attributes[found.pairs[:, 0]], self._objects[found.pairs[:, 1]]], axis=1)
        pairs, places = np.unique(owned, axis=0, return_inverse=True)
        scores, attribute_scores, object_scores = (
            np.bincount(owners, values).astype(np.float64)
            for owners, values in zip((places.ravel(), self._attributes, self._objects), found[1:], strict=True)
        )
        best = largest(scores, top_k)
        return BestPairs(pairs[best], scores[best], attribute_scores, object_scores)
