"""Which pairs a cross scorer is shown for a photo: all of them or, if they are too many to hold, a shortlist."""

from collections.abc import Callable

import numpy as np

from ovczsl.inference.pair_network import PairEncoder
from ovczsl.inference.runtime import Device, Vectors
from ovczsl.inference.search import Additions, FactorisedSearch, ListedSearch, Positions, largest
from ovczsl.inference.vector_index import VectorIndex
from ovczsl.inference.vocabulary import PairPositions, Vocabulary, word_key
from ovczsl.inference.words import Composition

MAX_EXACT_PAIRS = 20_000
_SHORTLIST = _PROBES = 1000
_ROUNDS = _WORDS_PER_ROUND = 4
# Of the probes' mean square.
_RIDGE = 1e-2

# From pair vectors to their logits for one photo.
Logits = Callable[[Vectors], Vectors]


class AllPairs:
    def __init__(self, encoder: PairEncoder, vocabulary: Vocabulary) -> None:
        self._pairs, self._rows = vocabulary._pair_positions(), encoder.encode(vocabulary)
        self.size_in_bytes = self._rows.nbytes

    def offer(self, logits_of: Logits, additions: Additions | None) -> tuple[PairPositions, Vectors]:
        return self._pairs, logits_of(self._rows)


class Shortlist:
    """FAISS holds a row per word, so memory grows with the words and not with the pairs.

    A pair is stood in for by the sum of its words' rows. The photo's true logits for some fixed probe pairs give, by
    ridge regression, the query whose inner product with such sums comes closest to them. Some pairs score far
    above their sum, so every pair of the words that have done best is then scored too.
    """

    def __init__(self, encoder: PairEncoder, vocabulary: Vocabulary, device: Device) -> None:
        self._vocabulary, self._encoder, self._words = vocabulary, encoder, encoder.word_vectors(vocabulary)
        self._shape = len(vocabulary.attributes), len(vocabulary.objects)
        # In alphabetical order, so that the order of the user's words changes nothing.
        orders = [np.argsort(list(map(word_key, words))) for words in (vocabulary.attributes, vocabulary.objects)]
        attributes, objects = (self._beside_first(side, orders[1 - side][0]) for side in (0, 1))
        rows = np.concatenate([objects - objects.mean(axis=0), attributes - attributes.mean(axis=0)])
        composition = Composition(np.zeros(len(objects), np.int64), len(attributes))
        random = np.random.default_rng(0)
        probes = np.stack([np.resize(random.permutation(order), _PROBES) for order in orders], axis=1)
        probes[:, 1] = random.permutation(probes[:, 1])

        stand_ins = rows[composition.rows(probes)].sum(axis=1, dtype=np.float64)
        stand_ins -= stand_ins.mean(axis=0)
        products = stand_ins @ stand_ins.T
        products += (_RIDGE * products.diagonal().mean() or 1) * np.eye(_PROBES)
        self._to_query = np.linalg.solve(products, stand_ins).astype(np.float32)
        self._probes = encoder.of_words(*self._words, probes)
        self._index = VectorIndex(rows, device)
        self._search: ListedSearch | FactorisedSearch = (
            FactorisedSearch(composition, vocabulary._excluded)
            if vocabulary._listed is None
            else ListedSearch(vocabulary, vocabulary._listed, composition.rows(vocabulary._listed))
        )
        self._length = min(_SHORTLIST, len(vocabulary))
        held = (rows, self._to_query, self._probes, *self._words)
        self.size_in_bytes = sum(array.nbytes for array in held)

    def offer(self, logits_of: Logits, additions: Additions | None) -> tuple[PairPositions, Vectors]:
        logits = logits_of(self._probes)
        estimates = self._index.similarities((logits - logits.mean()) @ self._to_query).astype(np.float64)
        pairs = self._search.find(estimates, self._length, additions).pairs
        logits = logits_of(self._encoder.of_words(*self._words, pairs))
        is_waiting = [np.ones(count, bool) for count in self._shape]
        for _ in range(_ROUNDS):
            scores = ListedSearch(self._vocabulary, pairs, np.arange(len(pairs))[:, None]).scores(logits, additions)
            chosen = [_take_best(pairs[:, side], scores, is_waiting[side]) for side in (0, 1)]
            numbers = np.setdiff1d(self._pairs_with(*chosen), self._numbers(pairs))
            if len(numbers):
                more = np.stack(np.unravel_index(numbers, self._shape), axis=1)
                pairs = np.concatenate([pairs, more])
                logits = np.concatenate([logits, logits_of(self._encoder.of_words(*self._words, more))])
        return pairs, logits

    def _numbers(self, pairs: PairPositions) -> Positions:
        return pairs[:, 0] * self._shape[1] + pairs[:, 1]

    def _pairs_with(self, attributes: Positions, objects: Positions) -> Positions:
        """The numbers of the vocabulary's pairs that have one of these words."""
        if (listed := self._vocabulary._listed) is not None:
            return self._numbers(listed[np.isin(listed[:, 0], attributes) | np.isin(listed[:, 1], objects)])
        height, width = self._shape
        rows, columns = attributes[:, None] * width + np.arange(width), np.arange(height)[:, None] * width + objects
        return np.setdiff1d(np.union1d(rows, columns), self._numbers(self._vocabulary._excluded))

    def _beside_first(self, side: int, partner: int) -> Vectors:
        """The pair vector of each word of one side with one fixed word of the other."""
        pairs = np.full((len(self._words[side]), 2), partner)
        pairs[:, side] = np.arange(len(pairs))
        return self._encoder.of_words(*self._words, pairs)


def _take_best(words: Positions, scores: Vectors, is_waiting: np.ndarray) -> Positions:
    """The waiting words whose best pair scores highest. They wait no longer."""
    best = np.full(len(is_waiting), -np.inf)
    np.maximum.at(best, words, scores)
    candidates = np.flatnonzero(is_waiting & np.isfinite(best))
    chosen = candidates[largest(best[candidates], _WORDS_PER_ROUND)] if len(candidates) else candidates
    is_waiting[chosen] = False
    return chosen
