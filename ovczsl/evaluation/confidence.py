"""Whether a model's scores can be taken at their word, and from which score on they can be acted on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions, Scores
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.thresholds import threshold_of

_BINS = 15
_KINDS = ("pair", "attribute", "object")


class Confidence:
    """Notes each image's best pair, attribute and object, and the probabilities that `predict` would give them."""

    def __init__(self, pair_columns: PairColumns, logit_scale: float) -> None:
        self._columns = np.flatnonzero(pair_columns.candidates)
        self._scale = np.float32(logit_scale)
        self._pairs = pair_columns.pairs
        self._answers: dict[str, list[tuple[Positions, Floats]]] = {kind: [] for kind in _KINDS}

    def watching(self, chunks: Iterable[Scores]) -> Iterator[Scores]:
        words = [np.ascontiguousarray(side) for side in self._pairs[self._columns].T]
        for chunk in chunks:
            logits = self._scale * (chunk if len(self._columns) == chunk.shape[1] else chunk[:, self._columns])
            logits -= logits.max(axis=1, keepdims=True)
            weights = np.exp(logits, out=logits)
            totals = weights.sum(axis=1).astype(np.float64)
            self._answers["pair"].append((self._columns[weights.argmax(axis=1)], 1 / totals))
            for kind, side in zip(_KINDS[1:], words, strict=True):
                sums = np.array([np.bincount(side, row) for row in weights])
                self._answers[kind].append((sums.argmax(axis=1), np.minimum(sums.max(axis=1) / totals, 1)))
            yield chunk

    def thresholds(self, labels: Positions, share: float) -> dict[str, Any]:
        truths = zip(_KINDS, [labels, *self._pairs[labels].T], strict=True)
        groups = {kind: threshold_of(*self._outcomes(kind, truth), share) for kind, truth in truths}
        return {"share_right": share, "groups": groups}

    def _outcomes(self, kind: str, truth: Positions) -> tuple[Floats, Flags]:
        answers, probabilities = map(np.concatenate, zip(*self._answers[kind], strict=True))
        return probabilities, answers == truth

    def error(self, labels: Positions) -> float:
        """The mean gap between probability and accuracy, in bins of equal width (Naeini et al. 2015)."""
        probabilities, is_right = self._outcomes("pair", labels)
        bins = np.minimum((probabilities * _BINS).astype(np.int64), _BINS - 1)
        return float(np.abs(np.bincount(bins, is_right - probabilities)).sum() / len(labels))
