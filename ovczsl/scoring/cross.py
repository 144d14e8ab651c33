"""The scorer of methods such as EpiCA, whose score needs the photo and the pair together."""

from collections.abc import Iterator

import numpy as np

from ovczsl.arrays import Scores, Vectors
from ovczsl.embeddings.pair_network import PairEncoder
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import open_session
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.held import HeldScorer
from ovczsl.scoring.shortlist import Shortlist

# Past this many pairs, a photo is scored against a shortlist.
MAX_EXACT_PAIRS = 20_000
# Photos times pairs in one run of the graph. On a CPU, more would leave its cache.
_CPU_CHUNK = 512
_CUDA_CHUNK = 32_768


class CrossScorer(HeldScorer):
    """A graph takes the place of the dot product."""

    _network: PairEncoder
    may_miss_pairs = True

    def __init__(self, folder: ModelFolder, text: TextEncoder, device: Device, heads: Heads | None) -> None:
        super().__init__(folder, text, device, heads)
        graph = folder.manifest.cross_scorer
        assert graph
        self._session = open_session(folder.verified(graph.graph), device)
        self._chunk = _CUDA_CHUNK if device.is_cuda else _CPU_CHUNK
        self.has_attention = graph.has_attention

    def compare(self, images: Vectors, vectors: Vectors) -> Scores:
        def of_block(block: Vectors) -> Vectors:
            return np.hstack([self._run("scores", block, part) for part in _split(vectors, self._chunk)])

        return np.vstack([of_block(block) for block in _split(images, max(self._chunk // len(vectors), 1))])

    def attention(self, image: Vectors, pair: Vocabulary) -> Vectors:
        weights: Vectors = self._run("attention", image[None], self._network.encode(pair))[0, 0]
        side = round(weights.shape[1] ** 0.5)
        return weights.reshape(2, side, side)

    def _candidates(self, vocabulary: Vocabulary) -> Shortlist | None:
        if len(vocabulary) <= MAX_EXACT_PAIRS:
            return None
        return Shortlist(self._network, self.compare, self.logit_scale, vocabulary, self._device)

    def _run(self, output: str, images: Vectors, pairs: Vectors) -> Vectors:
        return self._session.run({"images": images, "pairs": pairs}, [output])[0]


def _split(rows: Vectors, size: int) -> Iterator[Vectors]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
