"""The one path from photos' vectors to scores: correct the photo, compare it with the pairs, and add the offsets."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from ovczsl.arrays import Flags, Positions, Scores, Vectors, products, unit
from ovczsl.embeddings.composition import Composed
from ovczsl.formats.folder.manifest import Calibration
from ovczsl.inputs.vocabulary.numbering import PairNumbering, PairPositions, as_positions
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.ranking import MAX_TOP_K, PairIndex, Ranking
from ovczsl.scoring.search import BestPairs, ListedSearch, Offsets, search_among_sums

# Up to here, scoring every pair beats a search.
MOST_PAIRS_IN_BULK = 4096
_CELLS_AT_ONCE = 2**21
# Pairs that are left out of a search hold less than this share of the probability, all together.
_NEGLIGIBLE = 1e-10
# A pair whose logit is this far behind has a probability of exactly 0.
_RULED_OUT = 10_000

# [photos, d] and [rows, d] to [photos, rows].
Compare = Callable[[Vectors, Vectors], Scores]


class _Index(PairIndex):
    def __init__(self, numbering: PairNumbering, calibration: Calibration, corrections: Corrections | None) -> None:
        self._numbering = numbering
        self._calibration = calibration
        self._corrections = corrections
        self.width = len(numbering)

    @abstractmethod
    def _find(self, images: Vectors, offsets: Offsets | None, top_k: int) -> tuple[list[BestPairs], Scores]:
        """Each photo's best pairs, and how well the very best fits it before any offset."""

    def rank(self, images: Vectors, top_k: int, among: Flags | None = None) -> list[Ranking]:
        rankings: list[Ranking] = []
        step = max(_CELLS_AT_ONCE // self.width, 1)
        for start in range(0, len(images), step):
            some, offsets = self._corrected(images[start : start + step])
            if among is not None:
                offsets = self._ruling_out(~among[start : start + step], offsets)
            found, fits = self._find(some, offsets, min(top_k, len(self._numbering)))
            if offsets:
                fits = fits + offsets.of_words(_firsts(found))
            rankings += map(Ranking, found, map(self._calibration.match, fits.tolist()))
        return rankings

    def _ruling_out(self, objects: Flags, offsets: Offsets | None) -> Offsets:
        if offsets is None:
            of_attributes, of_objects = (np.zeros((len(objects), count), np.float32) for count in self._numbering.shape)
            offsets = Offsets(of_attributes, of_objects, as_positions([]), np.zeros(0, np.float32))
        penalty = np.float32(_RULED_OUT / self._calibration.logit_scale)
        return offsets._replace(objects=(offsets.objects - penalty * objects).astype(np.float32))

    def _corrected(self, images: Vectors) -> tuple[Vectors, Offsets | None]:
        return self._corrections.apply(images) if self._corrections else (images, None)


class WholeIndex(_Index):
    """Scores every pair. `rows` names, for each pair, the `vectors` whose scores are summed; else each has its own."""

    def __init__(
        self,
        vectors: Vectors,
        numbering: PairNumbering,
        calibration: Calibration,
        corrections: Corrections | None,
        compare: Compare = products,
    ) -> None:
        super().__init__(numbering, calibration, corrections)
        self._vectors = vectors
        self._compare = compare
        self.width = max(len(numbering), len(vectors))
        self.size_in_bytes = vectors.nbytes

    @cached_property
    def _every_pair(self) -> ListedSearch:
        return ListedSearch(self._numbering)

    def scores(self, images: Vectors) -> Scores:
        images, offsets = self._corrected(images)
        return self._every_pair.scores(self._compare(images, self._vectors), offsets)

    def _find(self, images: Vectors, offsets: Offsets | None, top_k: int) -> tuple[list[BestPairs], Scores]:
        scores = self._compare(images, self._vectors)
        found = self._every_pair.find(scores, offsets, self._calibration.logit_scale, top_k)
        return found, scores[range(len(images)), self._numbering.columns_of(_firsts(found))]


class WordIndex(WholeIndex):
    """Holds a vector per word. One matrix product gives their scores, and a pair's score is the sum of two."""

    def __init__(
        self, composed: Composed, numbering: PairNumbering, calibration: Calibration, corrections: Corrections | None
    ) -> None:
        super().__init__(composed.vectors, numbering, calibration, corrections)
        self._composed = composed
        is_small = len(numbering) <= MOST_PAIRS_IN_BULK
        self._search = self._every_pair if is_small else search_among_sums(numbering, composed.composition)
        # A pair that is written out holds two positions in the vocabulary and two in the search.
        written_out = len(numbering) if is_small or numbering.listed is not None else 0
        self.size_in_bytes = composed.size_in_bytes + 32 * written_out

    @cached_property
    def _every_pair(self) -> ListedSearch:
        return ListedSearch(self._numbering, self._composed.composition.rows(self._numbering.pairs()))

    def _find(self, images: Vectors, offsets: Offsets | None, top_k: int) -> tuple[list[BestPairs], Scores]:
        """The fit is that of the pair's plain vector, so that `match` does not depend on the other words."""
        found = self._search.find(products(images, self._vectors), offsets, self._calibration.logit_scale, top_k)
        return found, (unit(self._composed.plain_vectors(_firsts(found))) * images).sum(axis=1)


class Candidates(Protocol):
    size_in_bytes: int

    def offer(self, image: Vectors, offsets: Offsets | None) -> tuple[PairPositions, Scores]:
        """The pairs that can matter to one photo, and their scores before any offset."""
        ...


class NearestPairs:
    """Holds a vector per pair in FAISS."""

    def __init__(self, vectors: VectorIndex, pairs: PairPositions, logit_scale: float) -> None:
        self._vectors = vectors
        self._pairs = pairs
        self._reach = math.log(len(pairs) / _NEGLIGIBLE) / logit_scale
        self.size_in_bytes = vectors.size_in_bytes + pairs.nbytes

    def offer(self, image: Vectors, offsets: Offsets | None) -> tuple[PairPositions, Scores]:
        # The most that anyone may ask for, so that no score depends on `top_k`.
        rows, scores = self._vectors.search(image, MAX_TOP_K, self._reach, offsets.spread() if offsets else 0)
        return self._pairs[rows], scores


class ShortlistIndex(_Index):
    """Probabilities are among the pairs that `candidates` offers for the photo."""

    pairs_scored = "shortlist"

    def __init__(
        self,
        candidates: Candidates,
        numbering: PairNumbering,
        calibration: Calibration,
        corrections: Corrections | None,
    ) -> None:
        super().__init__(numbering, calibration, corrections)
        self._candidates = candidates
        self.size_in_bytes = candidates.size_in_bytes

    def scores(self, images: Vectors) -> Scores:
        table = np.full((len(images), len(self._numbering)), -np.inf, np.float32)
        for row, (offered, scores, offsets) in zip(table, self._offers(*self._corrected(images)), strict=True):
            row[self._numbering.columns_of(offered.pairs())] = ListedSearch(offered).scores(scores, offsets)[0]
        return table

    def _find(self, images: Vectors, offsets: Offsets | None, top_k: int) -> tuple[list[BestPairs], Scores]:
        found = []
        fits = []
        for offered, scores, its_offsets in self._offers(images, offsets):
            found += ListedSearch(offered).find(scores, its_offsets, self._calibration.logit_scale, top_k)
            fits.append(scores[0, offered.columns_of(found[-1].pairs[:1])[0]])
        return found, np.array(fits)

    def _offers(
        self, images: Vectors, offsets: Offsets | None
    ) -> Iterator[tuple[PairNumbering, Scores, Offsets | None]]:
        for number, image in enumerate(images):
            its_offsets = offsets and offsets.of_photo(number)
            pairs, scores = self._candidates.offer(image, its_offsets)
            yield self._numbering.just(pairs), scores[None], its_offsets


def _firsts(found: list[BestPairs]) -> Positions:
    return np.array([best.pairs[0] for best in found])
