"""The one pass over the scores. A few numbers per image are kept, and they decide every metric at any bias."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions, Scores
from ovczsl.errors import DatasetError
from ovczsl.evaluation.pair_columns import PairColumns

# Stands for an infinite bias. It is finite so that "always a hit", an infinite threshold, lies beyond it.
ENDLESS = 1e300
# Scores arrive in chunks that bound the memory, and are read in blocks that stay in the CPU's cache.
_CELLS_PER_CHUNK = 2**22
_CELLS_PER_BLOCK = 2**17
# Up to this k, taking the maximum k times is faster than partitioning.
_REPEATED_MAXIMA = 24


class Rivals(NamedTuple):
    """[images, k]: the best wrong pairs of one side, best first. Where too few exist, the score is minus infinity."""

    scores: Scores
    columns: Positions


@dataclass(frozen=True)
class Thresholds:
    """A seen image is a hit below its threshold, an unseen one above it; unless it is never a hit."""

    is_seen: Flags
    can_hit: Flags
    values: Floats

    def hits(self, bias: float) -> Flags:
        return self.can_hit & np.where(self.is_seen, bias < self.values, bias > self.values)


@dataclass(frozen=True)
class TopScores:
    """Where each image's true pair stands among the seen and the unseen candidates."""

    pair_columns: PairColumns
    labels: Positions
    true_scores: Scores
    seen: Rivals
    unseen: Rivals
    # [images, 2]: the best wrong seen and wrong unseen score among all pairs with the true object.
    same_object: Scores

    @property
    def top_k(self) -> int:
        return int(self.seen.scores.shape[1])

    def thresholds(self, k: int) -> Thresholds:
        competes = self.pair_columns.candidates[self.labels]
        return self._thresholds(self.seen.scores[:, :k], self.unseen.scores[:, :k], competes)

    def oracle_thresholds(self) -> Thresholds:
        return self._thresholds(self.same_object[:, :1], self.same_object[:, 1:], np.ones(len(self.labels), dtype=bool))

    def best_rivals(self, bias: float, k: int) -> tuple[Floats, Positions]:
        """The k best wrong candidates at a bias, with their scores. The bias is taken off the seen side."""
        scores = np.hstack([self.seen.scores.astype(np.float64) - bias, self.unseen.scores])
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        columns = np.hstack([self.seen.columns, self.unseen.columns])
        return np.take_along_axis(scores, order, 1), np.take_along_axis(columns, order, 1)

    def predictions(self, bias: float) -> Positions:
        return np.where(self.thresholds(1).hits(bias), self.labels, self.best_rivals(bias, 1)[1][:, 0])

    def tied(self) -> Flags:
        """Images that can be a hit only because a tie on their own side goes to the true pair."""
        last_rival = np.where(self.pair_columns.seen[self.labels], self.seen.scores[:, -1], self.unseen.scores[:, -1])
        return np.asarray(self.pair_columns.candidates[self.labels] & (last_rival == self.true_scores))

    def _thresholds(self, seen: Scores, unseen: Scores, competes: Flags) -> Thresholds:
        k = seen.shape[1]
        is_seen = self.pair_columns.seen[self.labels]
        own = np.where(is_seen[:, None], seen, unseen)
        other = np.where(is_seen[:, None], unseen, seen)
        ahead = (own > self.true_scores[:, None]).sum(axis=1)
        to_beat = other[np.arange(len(other)), np.maximum(k - ahead - 1, 0)].astype(np.float64)
        lead = self.true_scores - to_beat
        return Thresholds(is_seen, competes & (ahead < k), np.where(is_seen, lead, -lead))


def rows_per_chunk(columns: int) -> int:
    return max(_CELLS_PER_CHUNK // columns, 1)


def collect_top_scores(chunks: Iterable[Scores], labels: Positions, pair_columns: PairColumns, top_k: int) -> TopScores:
    """`chunks` are the rows of the score matrix, in order. Only one is held at a time."""
    count = len(labels)
    sides = [
        _Side(members, count, top_k) for members in (pair_columns.seen, pair_columns.candidates & ~pair_columns.seen)
    ]
    true_scores = np.empty(count, np.float32)
    same_object = np.empty((count, 2), np.float32)
    columns_of_object = _columns_by_object(pair_columns)
    block_rows = max(_CELLS_PER_BLOCK // len(pair_columns.pairs), 1)
    done = 0
    for chunk in chunks:
        rows = slice(done, done + len(chunk))
        for start in range(0, len(chunk), block_rows):
            block = chunk[start : start + block_rows]
            _check_finite(block, done + start)
            for side in sides:
                side.record(block, labels, done + start)
        true_scores[rows] = chunk[np.arange(len(chunk)), labels[rows]]
        columns = columns_of_object[pair_columns.pairs[labels[rows], 1]]
        rivals = np.where(columns == labels[rows, None], -np.inf, np.take_along_axis(chunk, columns, 1))
        for number, on_side in enumerate((pair_columns.seen[columns], ~pair_columns.seen[columns])):
            same_object[rows, number] = np.where(on_side, rivals, -np.inf).max(axis=1)
        done += len(chunk)
    return TopScores(pair_columns, labels, true_scores, sides[0].rivals, sides[1].rivals, same_object)


class _Side:
    def __init__(self, members: Flags, image_count: int, top_k: int) -> None:
        self._columns = np.flatnonzero(members)
        self._place = np.where(members, np.cumsum(members) - 1, -1)
        self._kept = min(top_k, len(self._columns))
        self.rivals = Rivals(
            np.full((image_count, top_k), -np.inf, np.float32), np.zeros((image_count, top_k), np.int64)
        )

    def record(self, block: Scores, labels: Positions, first_row: int) -> None:
        rows = slice(first_row, first_row + len(block))
        within = np.arange(len(block))
        scores = block.take(self._columns, axis=1, mode="wrap")  # The default mode checks every index, slowly.
        true_place = self._place[labels[rows]]
        scores[within[true_place >= 0], true_place[true_place >= 0]] = -np.inf
        if self._kept > _REPEATED_MAXIMA:
            best = np.argpartition(-scores, self._kept - 1, axis=1)[:, : self._kept]
            best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)
            self.rivals.scores[rows, : self._kept] = np.take_along_axis(scores, best, 1)
            self.rivals.columns[rows, : self._kept] = self._columns[best]
            return
        for rank in range(self._kept):
            best = scores.argmax(axis=1)
            self.rivals.scores[rows, rank] = scores[within, best]
            self.rivals.columns[rows, rank] = self._columns[best]
            scores[within, best] = -np.inf


def _columns_by_object(pair_columns: PairColumns) -> Positions:
    """[objects, most pairs of one object]. A shorter row repeats its last column."""
    objects = pair_columns.pairs[:, 1]
    counts = np.bincount(objects)
    places = (np.cumsum(counts) - counts)[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return np.asarray(np.argsort(objects, kind="stable")[places])


def _check_finite(block: Scores, first_row: int) -> None:
    if not (np.isfinite(block.min()) and np.isfinite(block.max())):
        row, column = np.argwhere(~np.isfinite(block))[0]
        found = "NaN" if np.isnan(block[row, column]) else "an infinity"
        raise DatasetError(
            f"The scores hold {found} at row {first_row + row}, column {column}. "
            "Give finite float32 scores; to rule out a pair, give it a very low one."
        )
