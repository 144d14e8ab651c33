"""Ranking pairs whose logit is the dot product of the image vector and the pair's vector."""

import math
from abc import abstractmethod

import numpy as np

from ovczsl.arrays import Vectors, cosines, row_products, softmax, unit
from ovczsl.encoding.composition import Composed
from ovczsl.folder.manifest import Calibration
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.ranking import MAX_TOP_K, Leaders, PairIndex, Ranking
from ovczsl.scoring.search import BestPairs, ListedSearch, LogitOffsets, search_among_sums
from ovczsl.vocabulary.numbering import PairNumbering

# Pairs that are left out of a search hold less than this share of the probability, all together.
_NEGLIGIBLE = 1e-10
# Up to here, scoring every pair for many photos at once beats a search for each photo.
_MOST_PAIRS_IN_BULK = 4096


class _DotProductIndex(PairIndex):
    def __init__(self, numbering: PairNumbering, calibration: Calibration, corrections: Corrections | None) -> None:
        self._numbering, self._calibration, self._corrections = numbering, calibration, corrections

    @abstractmethod
    def _find(self, image: Vectors, top_k: int, offsets: LogitOffsets | None) -> tuple[BestPairs, Vectors]:
        """The best pairs, and the vector of the very best for `match`. A composed one is plain, and of unit length."""

    def rank(self, image: Vectors, top_k: int) -> Ranking:
        scale = self._calibration.logit_scale
        image, offsets = self._corrections.apply(image, scale) if self._corrections else (image, None)
        found, best = self._find(image, min(top_k, len(self._numbering)), offsets)
        fit = float(best @ image)
        if offsets:
            fit += float(offsets.attributes[found.pairs[0, 0]] + offsets.objects[found.pairs[0, 1]]) / scale
        return Ranking(found, self._calibration.match(fit))


class WordIndex(_DotProductIndex):
    """Holds a vector per word. One matrix product gives their logits, and a pair's logit is the sum of two."""

    def __init__(
        self,
        composed: Composed,
        numbering: PairNumbering,
        calibration: Calibration,
        corrections: Corrections | None,
    ) -> None:
        super().__init__(numbering, calibration, corrections)
        self._composed, self._vectors = composed, composed.vectors
        self._search = search_among_sums(numbering, composed.composition)
        # A listed pair holds two positions in the vocabulary and two in the search.
        self.size_in_bytes = composed.size_in_bytes + (0 if numbering.listed is None else 32 * len(numbering))

    def _find(self, image: Vectors, top_k: int, offsets: LogitOffsets | None) -> tuple[BestPairs, Vectors]:
        logits = self._calibration.logit_scale * row_products(self._vectors, image).astype(np.float64)
        found = self._search.find(logits, top_k, offsets)
        return found, unit(self._composed.plain_vectors(found.pairs[:1])[0])

    def leaders(self, images: Vectors, top_k: int) -> list[Leaders]:
        if len(self._numbering) > _MOST_PAIRS_IN_BULK:
            return super().leaders(images, top_k)
        pairs, scale = self._numbering.pairs(), self._calibration.logit_scale
        rows, photos = self._composed.composition.rows(pairs), np.arange(len(images))
        images, offsets = self._corrections.apply(images, scale) if self._corrections else (images, None)
        shares = softmax(ListedSearch(self._numbering, rows).scores(scale * images @ self._vectors.T, offsets))
        best = np.argsort(-shares, axis=1, kind="stable")[:, :top_k]
        fits = cosines(self._composed.plain_vectors(pairs[best[:, 0]]), images) * np.linalg.norm(images, axis=1)
        if offsets:
            attributes, objects = pairs[best[:, 0]].T
            fits += (offsets.attributes[photos, attributes] + offsets.objects[photos, objects]) / scale
        matches = map(self._calibration.match, fits.tolist())
        return list(map(Leaders, pairs[best].tolist(), shares[photos[:, None], best].tolist(), matches))


class HeldIndex(_DotProductIndex):
    """Holds a vector per pair in FAISS, which finds the pairs that can matter to a photo."""

    def __init__(
        self,
        vectors: VectorIndex,
        numbering: PairNumbering,
        calibration: Calibration,
        corrections: Corrections | None,
        composed: Composed | None = None,
    ) -> None:
        super().__init__(numbering, calibration, corrections)
        self._vectors, self._pairs, self._composed = vectors, numbering.pairs(), composed
        self.size_in_bytes = vectors.size_in_bytes + self._pairs.nbytes + (composed.size_in_bytes if composed else 0)

    def _find(self, image: Vectors, top_k: int, offsets: LogitOffsets | None) -> tuple[BestPairs, Vectors]:
        scale, spread = self._calibration.logit_scale, offsets.spread() if offsets else 0
        reach = math.log(len(self._pairs) / _NEGLIGIBLE)
        # The most that anyone may ask for, so that no score depends on `top_k`.
        rows, products = self._vectors.search(image, MAX_TOP_K, reach / scale, spread / scale)
        search = ListedSearch(self._numbering.just(self._pairs[rows]))
        found = search.find(scale * products.astype(np.float64), top_k, offsets)
        if self._composed:
            return found, unit(self._composed.plain_vectors(found.pairs[:1])[0])
        return found, self._vectors.row(int(rows[found.rows_of_best[0]]))
