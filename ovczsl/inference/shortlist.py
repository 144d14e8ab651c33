"""Which pairs a cross scorer is shown for a photo: all of them or, if they are too many to hold, a shortlist."""

from collections.abc import Callable

import numpy as np

from ovczsl.inference.pair_network import PairEncoder
from ovczsl.inference.runtime import Device, Vectors
from ovczsl.inference.search import Additions, FactorisedSearch, ListedSearch
from ovczsl.inference.vector_index import VectorIndex
from ovczsl.inference.vocabulary import PairPositions, Vocabulary, word_key
from ovczsl.inference.words import Composition

MAX_EXACT_PAIRS = 20_000
_SHORTLIST = _PROBES = 1000
# Of the probes' mean square.
_RIDGE = 1e-2

# From pair vectors to their logits for one photo.
Logits = Callable[[Vectors], Vectors]


class AllPairs:
    def __init__(self, encoder: PairEncoder, vocabulary: Vocabulary) -> None:
        self._pairs, self._rows = vocabulary._pair_positions(), encoder.encode(vocabulary)
        self.size_in_bytes = self._rows.nbytes

    def offer(self, logits_of: Logits, additions: Additions | None) -> tuple[PairPositions, Vectors]:
        return self._pairs, self._rows


class Shortlist:
    """FAISS holds a row per word, so memory grows with the words and not with the pairs.

    A pair is stood in for by the sum of its words' rows. The photo's true logits for some fixed probe pairs give, by
    ridge regression, the query whose inner product with such sums comes closest to them.
    """

    def __init__(self, encoder: PairEncoder, vocabulary: Vocabulary, device: Device) -> None:
        self._encoder, self._words = encoder, encoder.word_vectors(vocabulary)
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
        return pairs, self._encoder.of_words(*self._words, pairs)

    def _beside_first(self, side: int, partner: int) -> Vectors:
        """The pair vector of each word of one side with one fixed word of the other."""
        pairs = np.full((len(self._words[side]), 2), partner)
        pairs[:, side] = np.arange(len(pairs))
        return self._encoder.of_words(*self._words, pairs)
