"""What every scorer gives for a vocabulary: an index that scores and ranks its pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

from ovczsl.arrays import Flags, Floats, Scores, Vectors, largest
from ovczsl.errors import OvczslError
from ovczsl.scoring.search import BestPairs

MAX_TOP_K = 1000


def check_top_k(top_k: object) -> None:
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or not 1 <= int(top_k) <= MAX_TOP_K:
        raise OvczslError(f"top_k is {top_k!r}. Give a whole number from 1 to {MAX_TOP_K:,}.")


class Ranking(NamedTuple):
    best: BestPairs
    match: float


class Ranker(ABC):
    """A vocabulary made ready for ranking."""

    size_in_bytes: int

    @abstractmethod
    def rank(self, images: Vectors, top_k: int, among: Flags | None = None) -> list[Ranking]:
        """One for each row. With `among` [photos, objects], the pairs of all other objects come last and score 0."""


class PairIndex(Ranker):
    """It also gives the scores that it ranks by. `width` is the most values that it holds for one photo."""

    width: int
    pairs_scored: Literal["all", "shortlist"] = "all"

    @abstractmethod
    def scores(self, images: Vectors) -> Scores:
        """[photos, pairs]. A pair that a shortlist left out has minus infinity."""


@dataclass(frozen=True)
class WordScore:
    """One word, with its probability among the words that it competes with.

    >>> ovczsl.predict("examples/apple.png", {"attributes": ["red", "green"], "objects": ["apple"]}).attributes[0]
    WordScore(name='red', score=0.9...)
    """

    name: str
    score: float


def rank_words(words: Sequence[str], scores: Floats, count: int) -> tuple[WordScore, ...]:
    return tuple(WordScore(words[position], min(float(scores[position]), 1.0)) for position in largest(scores, count))
