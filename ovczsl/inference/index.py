"""A vocabulary made ready for ranking, and the pool that keeps recent ones in memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

import numpy as np

from ovczsl.inference.corrections import Corrections
from ovczsl.inference.folder import Calibration
from ovczsl.inference.results import Prediction, Result, WordScore
from ovczsl.inference.runtime import Vectors, unit
from ovczsl.inference.search import FactorisedSearch, Floats, Found, ListedSearch, largest
from ovczsl.inference.vector_index import VectorIndex
from ovczsl.inference.vocabulary import Vocabulary

_LEAST_WORDS_RANKED = 100
_POOL_ENTRIES, _POOL_BYTES = 64, 512 * 2**20


class PairIndex(Protocol):
    size_in_bytes: int

    def rank(self, image: Vectors, top_k: int) -> Result: ...


class DotProductIndex:
    def __init__(
        self,
        vocabulary: Vocabulary,
        vectors: VectorIndex,
        search: ListedSearch | FactorisedSearch,
        calibration: Calibration,
        corrections: Corrections | None = None,
    ) -> None:
        self._corrections = corrections
        self._vocabulary = vocabulary
        self._vectors = vectors
        self._search = search
        self._calibration = calibration
        # A listed pair holds two positions in the vocabulary and up to two in the search.
        self.size_in_bytes = vectors.size_in_bytes + (32 * len(vocabulary) if isinstance(search, ListedSearch) else 0)

    def rank(self, image: Vectors, top_k: int) -> Result:
        scale = self._calibration.logit_scale
        image, additions = self._corrections.apply(image, scale) if self._corrections else (image, None)
        logits = scale * self._vectors.similarities(image).astype(np.float64)
        found = self._search.find(logits, min(top_k, len(self._vocabulary)), additions)
        best = np.sum([self._vectors.row(row) for row in found.rows_of_best.tolist()], axis=0)
        is_composed = len(found.rows_of_best) > 1
        fit = float((unit(best) if is_composed else best) @ image)
        if additions:
            fit += float(additions.attributes[found.pairs[0, 0]] + additions.objects[found.pairs[0, 1]]) / scale
        return result_of(found, self._vocabulary, top_k, self._calibration.match(fit))


def result_of(found: Found, vocabulary: Vocabulary, top_k: int, match: float) -> Result:
    attributes, objects = vocabulary.attributes, vocabulary.objects
    total = found.attribute_weights.sum()
    scores = np.minimum(found.pair_weights / total, 1).tolist()
    word_count = max(top_k, _LEAST_WORDS_RANKED)
    return Result(
        tuple(Prediction(attributes[a], objects[o], score) for (a, o), score in zip(found.pairs, scores, strict=True)),
        _rank_words(attributes, found.attribute_weights / total, word_count),
        _rank_words(objects, found.object_weights / total, word_count),
        match,
    )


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
