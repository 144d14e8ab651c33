"""A vocabulary made ready for ranking, and the pool that keeps recent ones in memory."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from ovczsl.inference.folder import Calibration
from ovczsl.inference.results import Prediction, Result, WordScore
from ovczsl.inference.runtime import Vectors, unit
from ovczsl.inference.search import FactorisedSearch, Floats, ListedSearch, largest
from ovczsl.inference.vector_index import VectorIndex
from ovczsl.inference.vocabulary import Vocabulary

_LEAST_WORDS_RANKED = 100
_POOL_ENTRIES, _POOL_BYTES = 64, 512 * 2**20


class PairIndex:
    def __init__(
        self,
        vocabulary: Vocabulary,
        vectors: VectorIndex,
        search: ListedSearch | FactorisedSearch,
        calibration: Calibration,
    ) -> None:
        self._vocabulary = vocabulary
        self._vectors = vectors
        self._search = search
        self._calibration = calibration
        # A listed pair holds two positions in the vocabulary and up to two in the search.
        self.size_in_bytes = vectors.size_in_bytes + (32 * len(vocabulary) if isinstance(search, ListedSearch) else 0)

    def rank(self, image: Vectors, top_k: int) -> Result:
        attributes, objects = self._vocabulary.attributes, self._vocabulary.objects
        logits = self._calibration.logit_scale * self._vectors.similarities(image).astype(np.float64)
        found = self._search.find(logits, min(top_k, len(self._vocabulary)))
        total = found.attribute_weights.sum()
        scores = np.minimum(found.pair_weights / total, 1).tolist()
        word_count = max(top_k, _LEAST_WORDS_RANKED)
        return Result(
            tuple(
                Prediction(attributes[a], objects[o], score) for (a, o), score in zip(found.pairs, scores, strict=True)
            ),
            _rank_words(attributes, found.attribute_weights / total, word_count),
            _rank_words(objects, found.object_weights / total, word_count),
            self._match(image, found.rows_of_best.tolist()),
        )

    def _match(self, image: Vectors, rows: list[int]) -> float:
        pair = unit(np.sum([self._vectors.row(row) for row in rows], axis=0))
        logit = self._calibration.logit_scale * float(pair @ image) + self._calibration.match_bias
        return 1 / (1 + math.exp(-logit))


def _rank_words(words: tuple[str, ...], scores: Floats, count: int) -> tuple[WordScore, ...]:
    return tuple(WordScore(words[position], min(float(scores[position]), 1.0)) for position in largest(scores, count))


class IndexPool:
    """Builds each index once, however many threads ask, and never makes one vocabulary wait for another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: OrderedDict[Vocabulary, Future[PairIndex]] = OrderedDict()

    def get(self, vocabulary: Vocabulary, build: Callable[[Vocabulary], PairIndex]) -> PairIndex:
        mine: Future[PairIndex] = Future()
        with self._lock:
            entry = self._indexes.setdefault(vocabulary, mine)
            self._indexes.move_to_end(vocabulary)
        if entry is mine:
            try:
                mine.set_result(build(vocabulary))
            except BaseException as error:
                with self._lock:
                    del self._indexes[vocabulary]
                mine.set_exception(error)
                raise
            self._drop_oldest()
        return entry.result()

    def _drop_oldest(self) -> None:
        with self._lock:
            sizes = {key: entry.result().size_in_bytes for key, entry in self._indexes.items() if entry.done()}
            while len(sizes) > _POOL_ENTRIES or (len(sizes) > 1 and sum(sizes.values()) > _POOL_BYTES):
                oldest = next(iter(sizes))
                del sizes[oldest], self._indexes[oldest]
