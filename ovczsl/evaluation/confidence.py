"""Whether a model's scores can be taken at their word: the expected calibration error of its best pair."""

from collections.abc import Iterable, Iterator

import numpy as np

from ovczsl.arrays import Floats, Positions, Scores
from ovczsl.evaluation.pair_columns import PairColumns

_BINS = 15


class Confidence:
    """Notes each image's best candidate, and the probability that `predict` would give it."""

    def __init__(self, pair_columns: PairColumns, logit_scale: float) -> None:
        self._columns, self._scale = np.flatnonzero(pair_columns.candidates), np.float32(logit_scale)
        self._answers: list[Positions] = []
        self._probabilities: list[Floats] = []

    def watching(self, chunks: Iterable[Scores]) -> Iterator[Scores]:
        for chunk in chunks:
            logits = self._scale * (chunk if len(self._columns) == chunk.shape[1] else chunk[:, self._columns])
            self._answers.append(self._columns[logits.argmax(axis=1)])
            logits -= logits.max(axis=1, keepdims=True)
            self._probabilities.append(1 / np.exp(logits, out=logits).sum(axis=1).astype(np.float64))
            yield chunk

    def error(self, labels: Positions) -> float:
        """The mean gap between probability and accuracy, in bins of equal width (Naeini et al. 2015)."""
        probabilities, is_right = np.concatenate(self._probabilities), np.concatenate(self._answers) == labels
        bins = np.minimum((probabilities * _BINS).astype(np.int64), _BINS - 1)
        return float(np.abs(np.bincount(bins, is_right - probabilities)).sum() / len(labels))
