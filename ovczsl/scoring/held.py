"""The scorer that holds a vector for each pair: its phrase's, or what a trained network makes of its words."""

from functools import cached_property

import numpy as np

from ovczsl.arrays import Positions, Scores, Vectors, products
from ovczsl.embeddings.absence import Absences
from ovczsl.embeddings.composition import encode_phrases
from ovczsl.embeddings.pair_network import CorrectingPairEncoder, PairEncoder
from ovczsl.embeddings.prompts import phrases_of
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.runtime.devices import Device
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.indexes import MOST_PAIRS_IN_BULK, Candidates, NearestPairs, ShortlistIndex, WholeIndex
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.scorer import WHOLE, PartOf, Scorer

# A pair network encodes each pair, so past this a model's own words are just its training pairs.
_MAX_OWN_PAIRS = 10_000


class HeldScorer(Scorer):
    def __init__(self, folder: ModelFolder, text: TextEncoder, device: Device, heads: Heads | None) -> None:
        super().__init__(folder, text, device, heads)
        network = folder.manifest.pair_network
        encoder = CorrectingPairEncoder if folder.manifest.cell_head else PairEncoder
        self._network = encoder(folder, network, text, device, self.taught) if network else None
        self.encoding = network.reads if network else "phrases"

    def index(self, vocabulary: Vocabulary, part_of: PartOf = WHOLE) -> PairIndex:
        corrections = self.corrections(vocabulary, part_of.group)
        vectors = self.pair_vectors(vocabulary)[0]
        return WholeIndex(vectors, numbering_of(vocabulary), self._calibration, corrections, self.compare)

    def served_index(self, vocabulary: Vocabulary) -> PairIndex:
        candidates = self._candidates(vocabulary)
        if candidates is None:
            return self.index(vocabulary)
        return ShortlistIndex(candidates, numbering_of(vocabulary), self._calibration, self.corrections(vocabulary))

    def compare(self, images: Vectors, vectors: Vectors) -> Scores:
        return products(images, vectors)

    def pair_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Positions]:
        if self._network:
            vectors = self._network.encode(vocabulary)
        else:
            vectors = encode_phrases(self._text, self._prompts, vocabulary, self._literal)
        return vectors, np.arange(len(vocabulary))[:, None]

    def count_new_words(self, vocabulary: Vocabulary) -> int:
        return len(self._text.uncached(self._texts(vocabulary)))

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        if self._network and self.heads and len(self.heads.vocabulary) > _MAX_OWN_PAIRS:
            return Vocabulary(pairs=self.heads.seen_pairs)
        return super().own_vocabulary

    def _candidates(self, vocabulary: Vocabulary) -> Candidates | None:
        """None where the pairs are few enough to score them all."""
        if len(vocabulary) <= MOST_PAIRS_IN_BULK:
            return None
        vectors = VectorIndex(self.pair_vectors(vocabulary)[0], self._device)
        return NearestPairs(vectors, numbering_of(vocabulary).pairs(), self.logit_scale)

    def _texts(self, vocabulary: Vocabulary) -> list[str]:
        if self._network:
            return self._network.prompts(vocabulary)
        return phrases_of(self._prompts, vocabulary, Absences(vocabulary.attributes, self._literal).stems)
