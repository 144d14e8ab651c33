"""Whether a model's scores can be taken at their word."""

from collections.abc import Iterable, Iterator

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions, Scores
from ovczsl.evaluation.pair_columns import PairColumns

_BINS = 15


class Confidence:
    """Notes each image's best pair, and its probability among the pairs that compete."""

    def __init__(self, pair_columns: PairColumns, logit_scale: float) -> None:
        self._columns = np.flatnonzero(pair_columns.candidates)
        self._scale = np.float32(logit_scale)
        self._answers: list[tuple[Positions, Floats]] = []

    def watching(self, chunks: Iterable[Scores]) -> Iterator[Scores]:
        for chunk in chunks:
            logits = self._scale * (chunk if len(self._columns) == chunk.shape[1] else chunk[:, self._columns])
            logits -= logits.max(axis=1, keepdims=True)
            weights = np.exp(logits, out=logits)
            self._answers.append((self._columns[weights.argmax(axis=1)], 1 / weights.sum(axis=1).astype(np.float64)))
            yield chunk

    def error(self, labels: Positions) -> float:
        answers, probabilities = map(np.concatenate, zip(*self._answers, strict=True))
        return calibration_error(probabilities, answers == labels)


def calibration_error(probabilities: Floats, is_right: Flags) -> float:
    """The mean gap between probability and accuracy, in bins of equal width (Naeini et al. 2015)."""
    bins = np.minimum((probabilities * _BINS).astype(np.int64), _BINS - 1)
    return float(np.abs(np.bincount(bins, is_right - probabilities)).sum() / len(is_right))
