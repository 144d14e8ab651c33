"""The scorer of EpiCA, whose score needs the photo and the pair together."""

from collections.abc import Callable, Iterator

import numpy as np

from ovczsl.arrays import Scores, Vectors
from ovczsl.encoding.pair_network import PairEncoder
from ovczsl.encoding.texts import TextEncoder
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import Calibration, CrossGraph
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import open_session
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.held import HeldScorer
from ovczsl.scoring.ranking import PairIndex, Ranking
from ovczsl.scoring.scorer import PartOf, ScoreTable
from ovczsl.scoring.search import ListedSearch, LogitOffsets
from ovczsl.scoring.shortlist import AllPairs, Shortlist
from ovczsl.vocabulary.numbering import PairNumbering, PairPositions
from ovczsl.vocabulary.vocabulary import Vocabulary, numbering_of

# Past this many pairs, a photo is scored against a shortlist.
MAX_EXACT_PAIRS = 20_000
# Photos times pairs in one run of the graph. On a CPU, more would leave its cache.
_CPU_CHUNK, _CUDA_CHUNK = 512, 32_768


class CrossScorer(HeldScorer):
    """A graph takes the place of the dot product."""

    _network: PairEncoder

    def __init__(self, folder: ModelFolder, graph: CrossGraph, text: TextEncoder, device: Device) -> None:
        super().__init__(folder, text, device)
        self._session = open_session(folder.verified(graph.graph), device)
        self._chunk = _CUDA_CHUNK if device.is_cuda else _CPU_CHUNK
        self.has_attention = graph.has_attention

    def _index(self, vocabulary: Vocabulary) -> "CrossIndex":
        candidates = (
            AllPairs(self._network, vocabulary)
            if len(vocabulary) <= MAX_EXACT_PAIRS
            else Shortlist(self._network, vocabulary, self._device)
        )
        corrections = self.corrections(vocabulary)
        return CrossIndex(numbering_of(vocabulary), candidates, self.compare, self._calibration, corrections)

    def score_table(self, vocabulary: Vocabulary, all_pairs: bool = False, part_of: PartOf | None = None) -> ScoreTable:
        if all_pairs or len(vocabulary) <= MAX_EXACT_PAIRS:
            return super().score_table(vocabulary)
        return ScoreTable(self._index(vocabulary).scores, len(vocabulary), "shortlist")

    def compare(self, images: Vectors, vectors: Vectors) -> Scores:
        def of_block(block: Vectors) -> Vectors:
            return np.hstack([self._run("scores", block, part) for part in _split(vectors, self._chunk)])

        return np.vstack([of_block(block) for block in _split(images, max(self._chunk // len(vectors), 1))])

    def attention(self, image: Vectors, pair: Vocabulary) -> Vectors:
        weights: Vectors = self._run("attention", image[None], self._network.encode(pair))[0, 0]
        side = round(weights.shape[1] ** 0.5)
        return weights.reshape(2, side, side)

    def _run(self, output: str, images: Vectors, pairs: Vectors) -> Vectors:
        return self._session.run({"images": images, "pairs": pairs}, [output])[0]


def _split(rows: Vectors, size: int) -> Iterator[Vectors]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


class CrossIndex(PairIndex):
    """Probabilities are among the pairs that `candidates` offers for the photo."""

    def __init__(
        self,
        numbering: PairNumbering,
        candidates: AllPairs | Shortlist,
        compare: Callable[[Vectors, Vectors], Scores],
        calibration: Calibration,
        corrections: Corrections | None,
    ) -> None:
        self._numbering, self._candidates, self._compare = numbering, candidates, compare
        self._calibration, self._corrections = calibration, corrections
        self.size_in_bytes = candidates.size_in_bytes

    def rank(self, image: Vectors, top_k: int) -> Ranking:
        pairs, logits, offsets = self._offered(image)
        search = ListedSearch(self._numbering.just(pairs))
        found = search.find(logits.astype(np.float64), min(top_k, len(pairs)), offsets)
        best = float(logits[found.rows_of_best[0]])
        return Ranking(found, self._calibration.match(best / self._calibration.logit_scale))

    def scores(self, images: Vectors) -> Scores:
        table = np.full((len(images), len(self._numbering)), -np.inf, np.float32)
        for row, image in zip(table, images, strict=True):
            pairs, logits, offsets = self._offered(image)
            row[self._numbering.columns_of(pairs)] = ListedSearch(self._numbering.just(pairs)).scores(logits, offsets)
        return table / np.float32(self._calibration.logit_scale)

    def _offered(self, image: Vectors) -> tuple[PairPositions, Vectors, LogitOffsets | None]:
        scale = self._calibration.logit_scale
        offsets = self._corrections.apply(image, scale)[1] if self._corrections else None

        def logits_of(rows: Vectors) -> Vectors:
            return scale * self._compare(image[None], rows).ravel()

        return *self._candidates.offer(logits_of, offsets), offsets
