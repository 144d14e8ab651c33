"""The best pairs and exact probabilities, from one logit per indexed row. A pair's logit is a sum of rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Floats, Positions, Vectors, largest
from ovczsl.encoding.composition import Composition
from ovczsl.vocabulary.numbering import PairNumbering, PairPositions

_CELLS_PER_CHUNK = 2**20
# Its exponential can be summed in float64.
_LARGEST_LOGIT = 600


class BestPairs(NamedTuple):
    """Weights are exponentials of logits, on a scale of their own: the attributes' sum stands for probability 1."""

    pairs: PairPositions
    pair_weights: Floats
    attribute_weights: Floats
    object_weights: Floats
    rows_of_best: Positions


class LogitOffsets(NamedTuple):
    """What training adds to the logits: for each attribute, for each object, and for some `pairs` of them."""

    attributes: Vectors
    objects: Vectors
    pairs: PairPositions
    of_pairs: Vectors

    def spread(self) -> float:
        """The most that they can move one pair against another."""
        return float(np.ptp(self.attributes) + np.ptp(self.objects) + np.ptp(np.append(self.of_pairs, 0)))


class ListedSearch:
    """Scores every pair of a list."""

    def __init__(self, numbering: PairNumbering, rows: Positions | None = None) -> None:
        """`rows` names, for each pair, the rows whose logits are summed. Without it, each pair has its own."""
        self._numbering, self._pairs = numbering, numbering.pairs()
        self._rows = np.arange(len(self._pairs))[:, None] if rows is None else np.asfortranarray(rows)

    def scores(self, similarities: NDArray[Any], offsets: LogitOffsets | None) -> NDArray[Any]:
        """[..., rows] to [..., pairs]."""
        first, *others = self._rows.T
        scores: NDArray[Any] = similarities.take(first, axis=-1)
        for other in others:
            scores += similarities.take(other, axis=-1)
        if offsets:
            scores += offsets.attributes.take(self._pairs[:, 0], axis=-1)
            scores += offsets.objects.take(self._pairs[:, 1], axis=-1)
            columns = self._numbering.columns_of(offsets.pairs)
            scores[..., columns[columns >= 0]] += offsets.of_pairs[..., columns >= 0]
        return scores

    def find(self, logits: Floats, top_k: int, offsets: LogitOffsets | None = None) -> BestPairs:
        weights = _weights(self.scores(logits, offsets))
        best = largest(weights, top_k)
        attribute_weights, object_weights = (
            np.bincount(words, weights, count).astype(np.float64)
            for words, count in zip(self._pairs.T, self._numbering.shape, strict=True)
        )
        return BestPairs(self._pairs[best], weights[best], attribute_weights, object_weights, self._rows[best[0]])


class FactorisedSearch:
    """Searches every combination of two word lists without building them.

    A composed pair's weight is its object's weight times its attribute's. So sums and maxima over a whole row of
    pairs come from the two lists, and only objects with an excluded or corrected pair need their row written out.
    """

    def __init__(self, composition: Composition, excluded: PairPositions) -> None:
        self._composition = composition
        self._carrier = composition.carrier_of_object
        self._excluded = excluded

    def find(self, logits: Floats, top_k: int, offsets: LogitOffsets | None = None) -> BestPairs:
        object_logits = logits[: len(self._carrier)]
        attribute_logits = logits[len(self._carrier) :].reshape(-1, self._composition.attribute_count)
        special, factors = self._excluded, np.zeros(len(self._excluded))
        if offsets:
            object_logits, attribute_logits = object_logits + offsets.objects, attribute_logits + offsets.attributes
            special = np.concatenate([special, offsets.pairs])
            factors = np.append(
                factors, np.exp(offsets.of_pairs.astype(np.float64).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
            )
        object_factors, attribute_factors = _weights(object_logits), _weights(attribute_logits)

        def rows_of(objects: Positions) -> Floats:
            """[objects, attributes] weights for sorted `objects`."""
            rows = attribute_factors[self._carrier[objects]]
            rows *= object_factors[objects, None]
            theirs = np.isin(special[:, 1], objects)
            rows[np.searchsorted(objects, special[theirs, 1]), special[theirs, 0]] *= factors[theirs]
            return rows

        partial_objects = np.unique(special[:, 1])
        whole = object_factors.copy()
        whole[partial_objects] = 0
        attribute_weights = np.bincount(self._carrier, whole) @ attribute_factors
        object_weights = object_factors * attribute_factors.sum(axis=1)[self._carrier]
        best_of_object = object_factors * attribute_factors.max(axis=1)[self._carrier]
        step = max(_CELLS_PER_CHUNK // self._composition.attribute_count, 1)
        for start in range(0, len(partial_objects), step):
            objects = partial_objects[start : start + step]
            rows = rows_of(objects)
            attribute_weights += rows.sum(axis=0)
            object_weights[objects], best_of_object[objects] = rows.sum(axis=1), rows.max(axis=1)

        # The k best pairs have at most k objects, each of which beats any other object with its own best pair.
        objects = np.sort(largest(best_of_object, top_k))
        rows = rows_of(objects)
        row_numbers, attributes = np.unravel_index(largest(rows.ravel(), top_k), rows.shape)
        pairs = np.stack([attributes, objects[row_numbers]], axis=1)
        rows_of_best = self._composition.rows(pairs[:1])[0]
        return BestPairs(pairs, rows[row_numbers, attributes], attribute_weights, object_weights, rows_of_best)


def search_among_sums(numbering: PairNumbering, composition: Composition) -> ListedSearch | FactorisedSearch:
    if numbering.listed is None:
        return FactorisedSearch(composition, numbering.excluded)
    return ListedSearch(numbering, composition.rows(numbering.listed))


def _weights(logits: Floats) -> Floats:
    return np.asarray(np.exp(logits - logits.max()))
