"""What every scorer gives for a vocabulary: an index that ranks its pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ovczsl.arrays import Floats, Vectors, largest
from ovczsl.errors import OvczslError
from ovczsl.pool import Pool
from ovczsl.scoring.search import BestPairs
from ovczsl.vocabulary.vocabulary import Vocabulary

MAX_TOP_K = 1000
_POOL_ENTRIES, _POOL_BYTES = 64, 512 * 2**20


def check_top_k(top_k: object) -> None:
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or not 1 <= int(top_k) <= MAX_TOP_K:
        raise OvczslError(f"top_k is {top_k!r}. Give a whole number from 1 to {MAX_TOP_K:,}.")


class Ranking(NamedTuple):
    best: BestPairs
    match: float


class Leaders(NamedTuple):
    """A photo's best pairs as positions, their probabilities, and its `match`."""

    pairs: list[list[int]]
    scores: list[float]
    match: float

    @classmethod
    def of(cls, ranking: Ranking) -> "Leaders":
        found = ranking.best
        scores = np.minimum(found.pair_weights / found.attribute_weights.sum(), 1)
        return cls(found.pairs.tolist(), scores.tolist(), ranking.match)


class PairIndex(ABC):
    """A vocabulary made ready for ranking."""

    size_in_bytes: int

    @abstractmethod
    def rank(self, image: Vectors, top_k: int) -> Ranking: ...

    def leaders(self, images: Vectors, top_k: int) -> list[Leaders]:
        """What `rank` gives for each, to within rounding."""
        return [Leaders.of(self.rank(image, top_k)) for image in images]


class Sized(Protocol):
    @property
    def size_in_bytes(self) -> int: ...


Index = TypeVar("Index", bound=Sized)


class IndexPool(Pool[Vocabulary, Index]):
    def __init__(self) -> None:
        super().__init__(_POOL_ENTRIES, _POOL_BYTES, lambda index: index.size_in_bytes)


@dataclass(frozen=True)
class WordScore:
    """One word, with its probability among the words that it competes with."""

    name: str
    score: float


def rank_words(words: Sequence[str], scores: Floats, count: int) -> tuple[WordScore, ...]:
    return tuple(WordScore(words[position], min(float(scores[position]), 1.0)) for position in largest(scores, count))
