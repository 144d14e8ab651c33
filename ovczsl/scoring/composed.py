"""The scorer of pretrained models and adapters: a pair's vector is composed from its words."""

from ovczsl.arrays import Positions, Vectors
from ovczsl.embeddings.composition import compose, count_new_words
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.scoring.indexes import WordIndex
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.scorer import WHOLE, PartOf, Scorer


class ComposedScorer(Scorer):
    encoding = "words"

    def index(self, vocabulary: Vocabulary, part_of: PartOf = WHOLE) -> PairIndex:
        composed = compose(self._text, self._prompts, vocabulary, part_of.vocabulary, self._literal)
        corrections = self.corrections(vocabulary, part_of.group)
        return WordIndex(composed, numbering_of(vocabulary), self._calibration, corrections)

    def pair_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Positions]:
        composed = compose(self._text, self._prompts, vocabulary, literal=self._literal)
        return composed.vectors, composed.composition.rows(numbering_of(vocabulary).pairs())

    def lone_vector(self, pair: Vocabulary) -> Vectors:
        composed = compose(self._text, self._prompts, pair, literal=self._literal)
        vector: Vectors = composed.plain_vectors(numbering_of(pair).pairs())[0]
        return vector

    def count_new_words(self, vocabulary: Vocabulary) -> int:
        return count_new_words(self._text, self._prompts, vocabulary, self._literal)
