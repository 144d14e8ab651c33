"""Which pairs a cross scorer is shown for a photo, where they are too many to show it all."""

import numpy as np

from ovczsl.arrays import Floats, Positions, Scores, Vectors, largest
from ovczsl.embeddings.composition import Composition
from ovczsl.embeddings.pair_network import PairEncoder
from ovczsl.inputs.vocabulary.numbering import PairPositions
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.inputs.vocabulary.word_lists import MAX_WORDS
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.runtime.devices import Device
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.indexes import Compare
from ovczsl.scoring.search import ListedSearch, Offsets, search_among_sums

_SHORTLIST = _PROBES = 1000
_ROUNDS = _WORDS_PER_ROUND = 4
# Of the probes' mean square.
_RIDGE = 1e-2


class Shortlist:
    """FAISS holds a row per word, so memory grows with the words and not with the pairs.

    A pair is stood in for by the sum of its words' rows. The photo's true scores for some fixed probe pairs give, by
    ridge regression, the query whose inner product with such sums comes closest to them. Some pairs score far
    above their sum, so every pair of the words that have done best is then scored too.
    """

    def __init__(
        self, encoder: PairEncoder, compare: Compare, logit_scale: float, vocabulary: Vocabulary, device: Device
    ) -> None:
        self._compare = compare
        self._scale = logit_scale
        self._numbering = numbering_of(vocabulary)
        self._encoder = encoder
        self._words = encoder.word_vectors(vocabulary)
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
        self._indexes = [VectorIndex(side, device) for side in np.split(rows, [len(objects)])]
        self._search = search_among_sums(self._numbering, composition)
        self._length = min(_SHORTLIST, len(vocabulary))
        held = (rows, self._to_query, self._probes, *self._words)
        self.size_in_bytes = sum(array.nbytes for array in held)

    def offer(self, image: Vectors, offsets: Offsets | None) -> tuple[PairPositions, Scores]:
        def scores_of(pairs: PairPositions) -> Scores:
            return self._compare(image[None], self._encoder.of_words(*self._words, pairs)).ravel()

        probed = self._compare(image[None], self._probes).ravel()
        estimates = self._estimates((probed - probed.mean()) @ self._to_query, offsets)
        pairs = self._search.find(estimates[None], offsets, self._scale, self._length)[0].pairs
        scores = scores_of(pairs)
        is_waiting = [np.ones(count, bool) for count in self._numbering.shape]
        for _ in range(_ROUNDS):
            corrected = ListedSearch(self._numbering.just(pairs)).scores(scores[None], offsets)[0]
            chosen = [_take_best(pairs[:, side], corrected, is_waiting[side]) for side in (0, 1)]
            numbers = np.setdiff1d(self._numbering.numbers_with(*chosen), self._numbering.numbers_of(pairs))
            if len(numbers):
                more = self._numbering.pairs_of(numbers)
                pairs = np.concatenate([pairs, more])
                scores = np.concatenate([scores, scores_of(more)])
        return pairs, scores

    def _estimates(self, query: Vectors, offsets: Offsets | None) -> Floats:
        """Each word's part of a pair's score, or minus infinity for a word that cannot reach the shortlist."""
        # Among all combinations, the n best pairs have their words among the n best. A list gives no such rule.
        count = self._length + len(self._numbering.excluded) if self._numbering.listed is None else MAX_WORDS
        parts = []
        for index, size in zip(self._indexes, self._numbering.shape[::-1], strict=True):
            words, products = index.search(query, count, slack=offsets.spread() if offsets else 0)
            parts.append(np.full(size, -np.inf))
            parts[-1][words] = products
        return np.concatenate(parts)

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
