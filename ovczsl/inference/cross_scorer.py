"""A folder whose score needs the photo and the pair together."""

from collections.abc import Iterator

import numpy as np

from ovczsl.inference.corrections import Corrections
from ovczsl.inference.folder import Calibration, CrossGraph, ModelFolder
from ovczsl.inference.index import result_of
from ovczsl.inference.results import Result
from ovczsl.inference.runtime import Device, Vectors, open_session
from ovczsl.inference.search import ListedSearch
from ovczsl.inference.shortlist import AllPairs, Shortlist
from ovczsl.inference.vocabulary import Vocabulary

# Photos times pairs in one run of the graph. On a CPU, more would leave its cache.
_CPU_CHUNK, _CUDA_CHUNK = 512, 32_768


class CrossScorer:
    def __init__(self, folder: ModelFolder, graph: CrossGraph, device: Device) -> None:
        self._session = open_session(folder.verified(graph.graph), device)
        self._chunk = _CUDA_CHUNK if device.is_cuda else _CPU_CHUNK
        self.has_attention = graph.has_attention

    def scores(self, images: Vectors, pairs: Vectors) -> Vectors:
        """[images, pairs]"""

        def of_block(block: Vectors) -> Vectors:
            return np.hstack([self._run("scores", block, part) for part in _split(pairs, self._chunk)])

        return np.vstack([of_block(block) for block in _split(images, max(self._chunk // len(pairs), 1))])

    def attention(self, image: Vectors, pair: Vectors) -> Vectors:
        """[attribute and object, rows, columns], each summing to 1."""
        weights: Vectors = self._run("attention", image[None], pair[None])[0, 0]
        side = round(weights.shape[1] ** 0.5)
        return weights.reshape(2, side, side)

    def _run(self, output: str, images: Vectors, pairs: Vectors) -> Vectors:
        return np.asarray(self._session.run([output], {"images": images, "pairs": pairs})[0])


def _split(rows: Vectors, size: int) -> Iterator[Vectors]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


class CrossIndex:
    """Probabilities are among the pairs that `candidates` offers for the photo."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        candidates: AllPairs | Shortlist,
        scorer: CrossScorer,
        calibration: Calibration,
        corrections: Corrections | None,
    ) -> None:
        self._vocabulary, self._candidates, self._scorer = vocabulary, candidates, scorer
        self._calibration, self._corrections = calibration, corrections
        self.size_in_bytes = candidates.size_in_bytes

    def rank(self, image: Vectors, top_k: int) -> Result:
        scale = self._calibration.logit_scale
        additions = self._corrections.apply(image, scale)[1] if self._corrections else None

        def logits_of(rows: Vectors) -> Vectors:
            return scale * self._scorer.scores(image[None], rows).ravel()

        pairs, logits = self._candidates.offer(logits_of, additions)
        search = ListedSearch(self._vocabulary, pairs, np.arange(len(pairs))[:, None])
        found = search.find(logits.astype(np.float64), min(top_k, len(pairs)), additions)
        best = float(logits[found.rows_of_best[0]])
        return result_of(found, self._vocabulary, top_k, self._calibration.match(best / scale))
