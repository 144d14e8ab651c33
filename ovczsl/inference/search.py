"""The best pairs and exact probabilities, from one logit per indexed row. A pair's logit is a sum of rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovczsl.inference.vocabulary import PairPositions, Vocabulary
from ovczsl.inference.words import Composition

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]

_CELLS_PER_CHUNK = 2**20


class Found(NamedTuple):
    """Weights are exponentials of logits, on a scale of their own: the attributes' sum stands for probability 1."""

    pairs: PairPositions
    pair_weights: Floats
    attribute_weights: Floats
    object_weights: Floats
    rows_of_best: Positions


class ListedSearch:
    """Scores every pair of a list."""

    def __init__(self, vocabulary: Vocabulary, pairs: PairPositions, rows: Positions) -> None:
        self._word_counts = len(vocabulary.attributes), len(vocabulary.objects)
        self._pairs = pairs
        self._rows = rows

    def find(self, logits: Floats, top_k: int) -> Found:
        weights = _weights(np.sum([logits[column] for column in self._rows.T], axis=0))
        best = largest(weights, top_k)
        attribute_weights, object_weights = (
            np.bincount(words, weights, count).astype(np.float64)
            for words, count in zip(self._pairs.T, self._word_counts, strict=True)
        )
        return Found(self._pairs[best], weights[best], attribute_weights, object_weights, self._rows[best[0]])


class FactorisedSearch:
    """Searches every combination of two word lists without building them.

    A composed pair's weight is its object's weight times its attribute's. So sums and maxima over a whole row of
    pairs come from the two lists, and only objects that have an excluded pair need their row written out.
    """

    def __init__(self, composition: Composition, excluded: PairPositions) -> None:
        self._composition = composition
        self._carrier = composition.carrier_of_object
        self._excluded = excluded
        self._partial_objects = np.unique(excluded[:, 1])

    def find(self, logits: Floats, top_k: int) -> Found:
        object_factors = _weights(logits[: len(self._carrier)])
        attribute_factors = _weights(logits[len(self._carrier) :]).reshape(-1, self._composition.attribute_count)

        whole = object_factors.copy()
        whole[self._partial_objects] = 0
        attribute_weights = np.bincount(self._carrier, whole) @ attribute_factors
        object_weights = object_factors * attribute_factors.sum(axis=1)[self._carrier]
        best_of_object = object_factors * attribute_factors.max(axis=1)[self._carrier]
        step = max(_CELLS_PER_CHUNK // self._composition.attribute_count, 1)
        for start in range(0, len(self._partial_objects), step):
            objects = self._partial_objects[start : start + step]
            rows = self._rows(objects, object_factors, attribute_factors)
            attribute_weights += rows.sum(axis=0)
            object_weights[objects], best_of_object[objects] = rows.sum(axis=1), rows.max(axis=1)

        # The k best pairs have at most k objects, each of which beats any other object with its own best pair.
        objects = np.sort(largest(best_of_object, top_k))
        rows = self._rows(objects, object_factors, attribute_factors)
        row_numbers, attributes = np.unravel_index(largest(rows.ravel(), top_k), rows.shape)
        pairs = np.stack([attributes, objects[row_numbers]], axis=1)
        rows_of_best = self._composition.rows(pairs[:1])[0]
        return Found(pairs, rows[row_numbers, attributes], attribute_weights, object_weights, rows_of_best)

    def _rows(self, objects: Positions, object_factors: Floats, attribute_factors: Floats) -> Floats:
        """[objects, attributes] weights for sorted `objects`, zero where a pair is excluded."""
        rows = attribute_factors[self._carrier[objects]]
        rows *= object_factors[objects, None]
        attributes, their_objects = self._excluded[np.isin(self._excluded[:, 1], objects)].T
        rows[np.searchsorted(objects, their_objects), attributes] = 0
        return rows


def largest(values: Floats, count: int) -> Positions:
    """Positions of the largest values, best first. Ties go to the earlier one, so `count` never reorders them."""
    cut = max(len(values) - count, 0)
    candidates = np.flatnonzero(values >= np.partition(values, cut)[cut])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _weights(logits: Floats) -> Floats:
    return np.asarray(np.exp(logits - logits.max()))
