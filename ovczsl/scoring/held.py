"""The scorer that holds a vector for each pair: its phrase's, or what a trained network makes of its words."""

from functools import cached_property

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.encoding.pair_network import PairEncoder
from ovczsl.encoding.prompts import phrases_of
from ovczsl.encoding.texts import TextEncoder
from ovczsl.folder.files import ModelFolder
from ovczsl.runtime.devices import Device
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.dot_products import HeldIndex
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.scorer import Scorer
from ovczsl.vocabulary.vocabulary import Vocabulary, numbering_of

# A pair network encodes each pair, so past this a model's own words are just its training pairs.
_MAX_OWN_PAIRS = 10_000


class HeldScorer(Scorer):
    def __init__(self, folder: ModelFolder, text: TextEncoder, device: Device) -> None:
        super().__init__(folder, text, device)
        network = folder.manifest.pair_network
        self._network = PairEncoder(folder, network, text, device) if network else None
        self.encoding = network.reads if network else "phrases"

    def _index(self, vocabulary: Vocabulary) -> PairIndex:
        vectors = VectorIndex(self.pair_vectors(vocabulary)[0], self._device)
        return HeldIndex(vectors, numbering_of(vocabulary), self._calibration, self.corrections(vocabulary))

    def pair_vectors(self, vocabulary: Vocabulary, within: Vocabulary | None = None) -> tuple[Vectors, Positions]:
        vectors = self._network.encode(vocabulary) if self._network else self._text.encode(self._texts(vocabulary))
        return vectors, np.arange(len(vocabulary))[:, None]

    def count_new_words(self, vocabulary: Vocabulary) -> int:
        return len(self._text.uncached(self._texts(vocabulary)))

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        every_pair, seen = super().own_vocabulary, self._folder.manifest.seen_pairs
        return Vocabulary(pairs=seen) if self._network and len(every_pair) > _MAX_OWN_PAIRS else every_pair

    def _texts(self, vocabulary: Vocabulary) -> list[str]:
        return self._network.prompts(vocabulary) if self._network else phrases_of(self._prompts, vocabulary)
