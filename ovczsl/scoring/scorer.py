"""`Scorer`: how a model turns photos' vectors and a vocabulary into scores."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.embeddings.absence import absence_in
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.vocabulary.negations import negated
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, everyday_vocabulary
from ovczsl.inputs.vocabulary.words import spoken, word_key
from ovczsl.runtime.devices import Device
from ovczsl.scoring.corrections import Corrections
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.ranking import PairIndex, Ranker
from ovczsl.scoring.readings import ReadingsRanker

NO_ATTENTION = "This model has no attention to show. Heat maps need EpiCA, with its cross-attention."


class PartOf(NamedTuple):
    """The whole vocabulary from which one object's pairs are taken, and their group."""

    vocabulary: Vocabulary | None = None
    group: str | None = None


WHOLE = PartOf()


class Scorer(ABC):
    # "words" or "phrases": what the text encoder reads.
    encoding: str
    has_attention = False
    # Whether `served_index` can miss a pair that matters.
    may_miss_pairs = False

    def __init__(self, folder: ModelFolder, text: TextEncoder, device: Device, heads: Heads | None) -> None:
        self._text = text
        self._device = device
        self._prompts = folder.manifest.prompts
        self._calibration = folder.manifest.calibration
        self.logit_scale = self._calibration.logit_scale
        self.heads = heads
        # What reads words other than the caller's. A network that was trained on pairs knows only its own.
        is_open = self._prompts.carriers and not (folder.manifest.pair_network or folder.manifest.cross_scorer)
        self.word_reader = (text, self._prompts) if is_open else None

    @abstractmethod
    def index(self, vocabulary: Vocabulary, part_of: PartOf = WHOLE) -> PairIndex:
        """It scores every pair, and takes the words as they are spelt."""

    def served_index(self, vocabulary: Vocabulary) -> PairIndex:
        """The one that `predict` ranks by. For very many pairs it may be a shortlist."""
        return self.index(vocabulary)

    def ranker(self, vocabulary: Vocabulary) -> Ranker:
        """With the vocabulary's `read_as`."""
        read = as_read(vocabulary)
        index = self.served_index(read.vocabulary)
        return index if read.vocabulary is vocabulary else ReadingsRanker(index, read)

    @abstractmethod
    def pair_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Positions]:
        """Vectors, and for each pair of the vocabulary the rows of them whose sum is that pair's vector."""

    @abstractmethod
    def count_new_words(self, vocabulary: Vocabulary) -> int:
        """How many words, or phrases in that encoding, the text encoder has yet to meet."""

    def lone_vector(self, pair: Vocabulary) -> Vectors:
        """The vector of a vocabulary's only pair, as `match` reads it."""
        return np.asarray(self.pair_vectors(pair)[0][0])

    def absent_word(self, phrase: str) -> str | None:
        """The word whose absence a phrase asks for. None without a negator, or if it is taught or a set phrase."""
        return negated(phrase) if absence_in(phrase, self.taught) else None

    @cached_property
    def taught(self) -> frozenset[str]:
        """The attributes that mean what their training photos showed."""
        return frozenset(map(spoken, self.heads.vocabulary.attributes if self.heads else ()))

    @property
    def _literal(self) -> frozenset[str]:
        """A head corrects its word as that was read in training, so it must still be read that way."""
        return self.taught if self.heads and self.heads.taught_literally else frozenset()

    def corrections(self, vocabulary: Vocabulary, group: str | None = None) -> Corrections | None:
        return Corrections(self.heads, vocabulary, group) if self.heads else None

    def has_learnt(self, group: str) -> bool:
        """Whether this is one of several groups that each have their own heads."""
        names = list(map(word_key, self.heads.words.groups)) if self.heads else []
        return len(names) > 1 and word_key(group) in names

    def attention(self, image: Vectors, pair: Vocabulary) -> Vectors:
        """[attribute and object, rows, columns], each summing to 1."""
        raise ModelError(NO_ATTENTION)

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        """The words that the model was trained on, or the everyday list."""
        return self.heads.vocabulary if self.heads else everyday_vocabulary()
