"""`Scorer`: how a model folder turns an image vector and a vocabulary into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Scores, Vectors
from ovczsl.encoding.texts import TextEncoder
from ovczsl.errors import ModelError
from ovczsl.folder.files import ModelFolder
from ovczsl.runtime.devices import Device
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.heads import open_heads, seen_words
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.readings import ReadingsIndex
from ovczsl.scoring.search import ListedSearch
from ovczsl.vocabulary.negations import warn_of_negations
from ovczsl.vocabulary.vocabulary import Vocabulary, as_read, everyday_vocabulary, numbering_of
from ovczsl.vocabulary.words import word_key

NO_ATTENTION = "This model has no attention to show. Heat maps need EpiCA, with its cross-attention."


class ScoreTable(NamedTuple):
    """`score` turns image vectors into [images, pairs] scores. A pair that a shortlist left out has minus infinity."""

    score: Callable[[Vectors], Scores]
    # The most values that it holds for one image.
    width: int
    pairs_scored: Literal["all", "shortlist"] = "all"


class PartOf(NamedTuple):
    """The whole vocabulary from which one object's pairs are taken, and their group."""

    vocabulary: Vocabulary
    group: str | None = None


class Scorer(ABC):
    # "words" or "phrases": what the text encoder reads.
    encoding: str
    has_attention = False

    def __init__(self, folder: ModelFolder, text: TextEncoder, device: Device) -> None:
        self._folder, self._text, self._device = folder, text, device
        self._prompts, self._calibration = folder.manifest.prompts, folder.manifest.calibration
        self.logit_scale = self._calibration.logit_scale
        self._heads = open_heads(folder) if folder.manifest.seen_pairs else None

    def index(self, vocabulary: Vocabulary) -> PairIndex:
        read = as_read(vocabulary)
        warn_of_negations(read.attributes.words, taught=[word for word, _ in self._folder.manifest.seen_pairs])
        return (
            self._index(vocabulary)
            if read.vocabulary is vocabulary
            else ReadingsIndex(self._index(read.vocabulary), read)
        )

    @abstractmethod
    def _index(self, vocabulary: Vocabulary) -> PairIndex: ...

    @abstractmethod
    def pair_vectors(self, vocabulary: Vocabulary, within: Vocabulary | None = None) -> tuple[Vectors, Positions]:
        """Vectors, and for each pair of the vocabulary the rows of them whose sum is that pair's vector.

        If the vocabulary is one object's part of a larger one, its attributes are read as they are `within` that.
        """

    @abstractmethod
    def count_new_words(self, vocabulary: Vocabulary) -> int:
        """How many words, or phrases in that encoding, the text encoder has yet to meet."""

    def score_table(self, vocabulary: Vocabulary, all_pairs: bool = False, part_of: PartOf | None = None) -> ScoreTable:
        """The scores that `index` ranks by. With `all_pairs`, a scorer that would shortlist scores every pair."""
        within, group = part_of or (None, None)
        vectors, rows = self.pair_vectors(vocabulary, within)
        search, corrections = ListedSearch(numbering_of(vocabulary), rows), self.corrections(vocabulary, group)

        def score(images: Vectors) -> Scores:
            images, offsets = corrections.apply(images) if corrections else (images, None)
            return search.scores(self.compare(images, vectors), offsets)

        return ScoreTable(score, max(len(rows), len(vectors)))

    def lone_vector(self, pair: Vocabulary) -> Vectors:
        """The vector of a vocabulary's only pair, as `match` reads it."""
        vectors, rows = self.pair_vectors(pair)
        return np.asarray(vectors[rows[0]].sum(axis=0))

    def compare(self, images: Vectors, vectors: Vectors) -> Scores:
        """[images, vectors]"""
        return images @ vectors.T

    def corrections(self, vocabulary: Vocabulary, group: str | None = None) -> Corrections | None:
        return Corrections(self._folder, vocabulary, self._heads, group) if self._heads else None

    def has_learnt(self, group: str) -> bool:
        """Whether this is one of several groups that each have their own heads."""
        names = list(map(word_key, self._heads.groups)) if self._heads else []
        return len(names) > 1 and word_key(group) in names

    def attention(self, image: Vectors, pair: Vocabulary) -> Vectors:
        """[attribute and object, rows, columns], each summing to 1."""
        raise ModelError(NO_ATTENTION)

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        """The words that the model was trained on, or the everyday list."""
        seen, heads = self._folder.manifest.seen_pairs, self._folder.manifest.heads
        if heads:
            return Vocabulary(heads.groups, heads.objects, applies_to=heads.applies_to)
        return Vocabulary(*seen_words(seen)) if seen else everyday_vocabulary()
