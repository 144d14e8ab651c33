"""How the pairs of two word lists are numbered, and which of them a vocabulary has."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovczsl.arrays import Flags, Positions

MAX_LISTED_PAIRS = 1_000_000

# One row per pair: the positions of its attribute and of its object.
PairPositions = Positions


def as_positions(pairs: list[tuple[int, int]]) -> PairPositions:
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class PairNumbering:
    """The `listed` pairs or, if that is None, every combination but the `excluded` ones, which are sorted.

    A pair's number counts through all combinations, attribute by attribute. Its column is its place among the pairs
    that are there.
    """

    shape: tuple[int, int]
    listed: PairPositions | None = None
    excluded: PairPositions = field(default_factory=lambda: as_positions([]))

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1] - len(self.excluded) if self.listed is None else len(self.listed)

    def pairs(self) -> PairPositions:
        """In the order of their columns."""
        if self.listed is not None:
            return self.listed
        allowed = np.ones(self.shape, dtype=bool)
        allowed[tuple(self.excluded.T)] = False
        return np.argwhere(allowed)

    def just(self, pairs: PairPositions) -> "PairNumbering":
        """Of the same words, with only these pairs."""
        return PairNumbering(self.shape, pairs)

    def numbers_of(self, pairs: PairPositions) -> Positions:
        return pairs[:, 0] * self.shape[1] + pairs[:, 1]

    def pairs_of(self, numbers: Positions) -> PairPositions:
        return np.stack(np.unravel_index(numbers, self.shape), axis=1)

    def columns_of(self, pairs: PairPositions) -> Positions:
        """-1 for a pair that is not there."""
        numbers = self.numbers_of(pairs)
        if self.listed is None:
            excluded = self.numbers_of(self.excluded)
            return np.where(np.isin(numbers, excluded), -1, numbers - np.searchsorted(excluded, numbers))
        known, columns = self._sorted_listed
        places = np.searchsorted(known, numbers).clip(max=len(known) - 1)
        return np.where(known[places] == numbers, columns[places], -1)

    def has(self, pairs: PairPositions) -> Flags:
        return self.columns_of(pairs) >= 0

    def numbers_with(self, attributes: Positions, objects: Positions) -> Positions:
        """Of the pairs that have one of these words."""
        if (listed := self.listed) is not None:
            return self.numbers_of(listed[np.isin(listed[:, 0], attributes) | np.isin(listed[:, 1], objects)])
        height, width = self.shape
        rows, columns = attributes[:, None] * width + np.arange(width), np.arange(height)[:, None] * width + objects
        return np.setdiff1d(np.union1d(rows, columns), self.numbers_of(self.excluded))

    @cached_property
    def _sorted_listed(self) -> tuple[Positions, Positions]:
        return np.unique(self.numbers_of(self.pairs()), return_index=True)
