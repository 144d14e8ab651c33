"""From which score on a column's answers are right as often as the user asks."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ovczsl.arrays import Flags, Floats, logistic
from ovczsl.fitted import TEACHING

# Of a 95% interval.
_DEVIATIONS = 1.96
_LEAST_ANSWERS = 20


class Promise(NamedTuple):
    """What to expect of a column whose cells are filled only from `min_score` up.

    >>> photos = ovczsl.Collection.open("unlabelled")
    >>> _ = photos.update("examples")
    >>> photos.fillable({"attributes": ["red", "green"], "objects": ["apple"]})["attribute"]
    Promise(min_score=None, share=0.0, accuracy=None, interval=None, answers=0, more_labels=20)

    `share` of the unlabelled cells are filled. `accuracy`, with its 95% `interval`, was measured on `answers` held-out
    answers of a fair sample. Without a `min_score` nothing is filled, and at least `more_labels` labels are needed.
    """

    min_score: float | None
    share: float
    accuracy: float | None
    interval: tuple[float, float] | None
    answers: int
    more_labels: int


def promise_of(
    scores: ArrayLike,
    is_right: ArrayLike,
    accuracy: float,
    is_random: ArrayLike | None = None,
    others: ArrayLike | None = None,
) -> Promise:
    """Of held-out answers, some of them a fair sample. `others` are the scores of the unlabelled photos."""
    scores = np.asarray(scores, np.float64)
    hits = np.asarray(is_right, bool)
    is_fair = np.ones(len(hits), bool) if is_random is None else np.asarray(is_random, bool)
    others = scores if others is None or not np.size(others) else np.asarray(others, np.float64)
    needed = max(math.ceil(round(1 / max(1 - accuracy, 1e-3), 6)), _LEAST_ANSWERS)
    if is_fair.sum() < needed:
        return Promise(None, 0.0, None, None, 0, needed - int(is_fair.sum()))
    falling = np.sort(others)[::-1]
    expected = np.cumsum(_chances(scores, hits, falling)) / np.arange(1, len(falling) + 1)
    fair = np.sort(scores[is_fair])
    wrong = np.sort(scores[is_fair & ~hits])
    counts = len(fair) - np.searchsorted(fair, falling)
    misses = len(wrong) - np.searchsorted(wrong, falling)
    is_cut = np.append(np.diff(falling) < 0, True)
    is_good = is_cut & (expected >= min(accuracy, 0.999)) & (counts - misses >= accuracy * counts - 1e-9)
    last = np.flatnonzero(is_good).max(initial=-1)
    count = int(counts[last]) if last >= 0 else 0
    if count < needed:
        return Promise(None, 0.0, None, None, 0, math.ceil((needed - count) * len(fair) / max(count, len(fair) / 2)))
    right = count - int(misses[last])
    return Promise(float(falling[last]), float(last + 1) / len(falling), right / count, _wilson(right, count), count, 0)


def _chances(scores: Floats, is_right: Flags, others: Floats) -> Floats:
    """How often answers with the `others` scores are right: by a logistic curve, less a part of its error."""
    inputs = _with_ones(scores)
    honest = np.array([1.0, 0.0])
    line = honest / 2
    for _ in range(25):
        chances = logistic(inputs @ line)
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.eye(2)
        step = np.linalg.solve(curvature, inputs.T @ (is_right - chances) - (line - honest))
        line = line + step / max(np.abs(step).max() * 2, 1)
    places = _with_ones(others)
    errors = np.sqrt(np.einsum("ni,ij,nj->n", places, np.linalg.inv(curvature), places))
    return logistic(places @ line - TEACHING.promise_caution * errors)


def _with_ones(scores: Floats) -> Floats:
    inside = scores.clip(1e-6, 1 - 1e-6)
    return np.column_stack([np.log(inside / (1 - inside)), np.ones(len(scores))])


def _wilson(right: int, count: int) -> tuple[float, float]:
    square = _DEVIATIONS**2
    middle = (right + square / 2) / (count + square)
    reach = _DEVIATIONS * math.sqrt(right * (count - right) / count + square / 4) / (count + square)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
