"""The scorer of pretrained models and adapters: a pair's vector is composed from its words."""

from ovczsl.arrays import Positions, Vectors
from ovczsl.encoding.composition import compose, count_new_words
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.dot_products import HeldIndex, WordIndex
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.scorer import Scorer
from ovczsl.vocabulary.vocabulary import Vocabulary, numbering_of

# A longer list of pairs is ranked from its words' logits, which needs no memory per pair but their positions.
_MAX_HELD_PAIRS = 4096


class ComposedScorer(Scorer):
    encoding = "words"

    def _index(self, vocabulary: Vocabulary) -> PairIndex:
        composed = compose(self._text, self._prompts, vocabulary)
        numbering, corrections = numbering_of(vocabulary), self.corrections(vocabulary)
        if numbering.listed is None or len(numbering) > _MAX_HELD_PAIRS:
            return WordIndex(composed, numbering, self._calibration, corrections)
        held = VectorIndex(composed.vectors[composed.composition.rows(numbering.listed)].sum(axis=1), self._device)
        return HeldIndex(held, numbering, self._calibration, corrections, composed)

    def pair_vectors(self, vocabulary: Vocabulary, within: Vocabulary | None = None) -> tuple[Vectors, Positions]:
        vectors, composition, _ = compose(self._text, self._prompts, vocabulary, within)
        return vectors, composition.rows(numbering_of(vocabulary).pairs())

    def lone_vector(self, pair: Vocabulary) -> Vectors:
        vector: Vectors = compose(self._text, self._prompts, pair).plain_vectors(numbering_of(pair).pairs())[0]
        return vector

    def count_new_words(self, vocabulary: Vocabulary) -> int:
        return count_new_words(self._text, self._prompts, vocabulary)
