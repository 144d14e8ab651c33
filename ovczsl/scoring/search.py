"""The best pairs and exact probabilities, from one score per indexed row. A pair's score is a sum of rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Floats, Positions, Vectors, largest
from ovczsl.embeddings.composition import Composition
from ovczsl.inputs.vocabulary.numbering import PairNumbering, PairPositions

_CELLS_PER_CHUNK = 2**20
# Up to this many pairs, sorting all photos' rows at once beats selecting in each.
_MOST_SORTED = 256
# Its exponential can be summed in float64.
_LARGEST_LOGIT = 600


class BestPairs(NamedTuple):
    """For one photo: its best pairs, with their probabilities and those of every word."""

    pairs: PairPositions
    scores: Floats
    attribute_scores: Floats
    object_scores: Floats


class Offsets(NamedTuple):
    """What training adds to the scores: [photos, attributes], [photos, objects], and a number for some `pairs`."""

    attributes: Vectors
    objects: Vectors
    pairs: PairPositions
    of_pairs: Vectors

    def of_photo(self, number: int) -> "Offsets":
        return self._replace(attributes=self.attributes[number, None], objects=self.objects[number, None])

    def of_words(self, pairs: PairPositions) -> Vectors:
        """What the two words add, for one pair of each photo."""
        photos = np.arange(len(pairs))
        return np.asarray(self.attributes[photos, pairs[:, 0]] + self.objects[photos, pairs[:, 1]])

    def spread(self) -> float:
        """The most that they can move one pair against another."""
        return float(np.ptp(self.attributes) + np.ptp(self.objects) + np.ptp(np.append(self.of_pairs, 0)))


class ListedSearch:
    """Scores every pair of a list."""

    def __init__(self, numbering: PairNumbering, rows: Positions | None = None) -> None:
        """`rows` names, for each pair, the rows whose scores are summed. Without it, each pair has its own."""
        self._numbering = numbering
        self._pairs = numbering.pairs()
        self._rows = np.arange(len(self._pairs))[:, None] if rows is None else np.asfortranarray(rows)

    def scores(self, of_rows: NDArray[Any], offsets: Offsets | None) -> NDArray[Any]:
        """[photos, rows] to [photos, pairs]."""
        first, *others = self._rows.T
        scores: NDArray[Any] = of_rows.take(first, axis=1)
        for other in others:
            scores += of_rows.take(other, axis=1)
        if offsets:
            scores += offsets.attributes.take(self._pairs[:, 0], axis=1)
            scores += offsets.objects.take(self._pairs[:, 1], axis=1)
            columns = self._numbering.columns_of(offsets.pairs)
            scores[:, columns[columns >= 0]] += offsets.of_pairs[columns >= 0]
        return scores

    def find(self, of_rows: NDArray[Any], offsets: Offsets | None, scale: float, top_k: int) -> list[BestPairs]:
        """`scale` turns scores into logits."""
        shares = _weights(scale * self.scores(of_rows.astype(np.float64), offsets))
        shares /= shares.sum(axis=1, keepdims=True)
        if len(self._pairs) <= _MOST_SORTED:
            best = np.argsort(-shares, axis=1, kind="stable")[:, :top_k]
        else:
            best = np.stack([largest(row, top_k) for row in shares])
        photos = np.arange(len(shares))[:, None]

        def sums_for(side: int) -> Floats:
            count = self._numbering.shape[side]
            cells = (photos * count + self._pairs[:, side]).ravel()
            return np.asarray(np.bincount(cells, shares.ravel(), len(shares) * count), np.float64).reshape(-1, count)

        return list(map(BestPairs, self._pairs[best], shares[photos, best], sums_for(0), sums_for(1)))


class FactorisedSearch:
    """Searches every combination of two word lists without building them.

    A composed pair's weight is its object's weight times its attribute's. So sums and maxima over a whole row of
    pairs come from the two lists, and only objects with an excluded or corrected pair need their row written out.
    """

    def __init__(self, composition: Composition, excluded: PairPositions) -> None:
        self._composition = composition
        self._carrier = composition.carrier_of_object
        self._excluded = excluded

    def find(self, of_rows: NDArray[Any], offsets: Offsets | None, scale: float, top_k: int) -> list[BestPairs]:
        return [
            self._of_photo(row, offsets and offsets.of_photo(number), scale, top_k)
            for number, row in enumerate(of_rows.astype(np.float64))
        ]

    def _of_photo(self, scores: Floats, offsets: Offsets | None, scale: float, top_k: int) -> BestPairs:
        of_objects = scores[: len(self._carrier)]
        of_attributes = scores[len(self._carrier) :].reshape(-1, self._composition.attribute_count)
        special = self._excluded
        factors = np.zeros(len(special))
        if offsets:
            of_objects = of_objects + offsets.objects[0]
            of_attributes = of_attributes + offsets.attributes
            special = np.concatenate([special, offsets.pairs])
            logits = scale * offsets.of_pairs.astype(np.float64)
            factors = np.append(factors, np.exp(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)))
        object_factors = _weights(scale * of_objects)
        attribute_factors = _weights(scale * of_attributes.ravel()).reshape(of_attributes.shape)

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
            object_weights[objects] = rows.sum(axis=1)
            best_of_object[objects] = rows.max(axis=1)

        # The k best pairs have at most k objects, each of which beats any other object with its own best pair.
        objects = np.sort(largest(best_of_object, top_k))
        rows = rows_of(objects)
        row_numbers, attributes = np.unravel_index(largest(rows.ravel(), top_k), rows.shape)
        pairs = np.stack([attributes, objects[row_numbers]], axis=1)
        total = attribute_weights.sum()
        best = rows[row_numbers, attributes]
        return BestPairs(pairs, best / total, attribute_weights / total, object_weights / total)


def search_among_sums(numbering: PairNumbering, composition: Composition) -> ListedSearch | FactorisedSearch:
    if numbering.listed is None:
        return FactorisedSearch(composition, numbering.excluded)
    return ListedSearch(numbering, composition.rows(numbering.listed))


def _weights(logits: Floats) -> Floats:
    return np.asarray(np.exp(logits - logits.max(axis=-1, keepdims=True)))
