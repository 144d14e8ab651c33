"""Two ways to fit a linear head for each word, such that an attribute does not come to stand for its objects."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors, softmax
from ovczsl.fitted import ESTIMATORS
from ovczsl.learn.examples import Examples

# Of the softmax regression.
_STEPS = 100
_MOMENTUM = 0.9


class Linear(NamedTuple):
    """[words, d] and [words]."""

    weights: Vectors
    biases: Vectors

    def __call__(self, vectors: Vectors) -> Vectors:
        return vectors @ self.weights.T + self.biases


class Effects:
    """A thing's vector is taken as the mean, plus an effect of each of its words, plus noise that all things share."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        weights = examples.weights()
        self._shares = weights / weights.sum()
        self._mean = self._shares @ examples.vectors
        self._centred = examples.vectors - self._mean
        starts = np.cumsum([0, *examples.sizes])
        marks = np.zeros((len(examples), starts[-1]), np.float32)
        things, sides = np.nonzero(examples.labels >= 0)
        marks[things, starts[sides] + examples.labels[things, sides]] = 1
        # All effects are fitted together, so each is what its word adds when the other words stay the same.
        weighted = marks.T * weights
        ridge = ESTIMATORS.ridge * np.eye(starts[-1], dtype=np.float32)
        effects = np.linalg.solve(weighted @ marks + ridge, weighted @ self._centred).astype(np.float32)
        self.of_side = np.split(effects, starts[1:-1])
        self._noise = _covariance(self._centred - marks @ effects, self._shares)
        self._spreads = list(map(_covariance, self.of_side, np.split(self._shares @ marks, starts[1:-1])))

    def discriminant(self, side: int, shrinkage: float) -> Linear:
        """Gaussian discriminant analysis, in which the effects of the other sides count as noise."""
        effects = self.of_side[side]
        own = self._spreads[side]
        noise = self._noise + sum(spread for spread in self._spreads if spread is not own)
        # With one photo per pair the effects can explain everything, which says nothing of the noise to come.
        level = max(np.trace(self._noise), ESTIMATORS.noise_floor * np.trace(noise + own), 1e-9) / len(noise)
        noise[np.diag_indices(len(noise))] += shrinkage * level
        weights = np.linalg.solve(noise, effects.T).T.astype(np.float32)
        return Linear(weights, -(weights * (self._mean + effects / 2)).sum(axis=1))

    def regression(self, side: int, group: int) -> Linear:
        """Softmax regression for `group` or for the objects. What the other word gives away is told, and not learnt."""
        examples = self._examples
        whitening, whitened = self._whitened
        counts = np.sqrt(examples.counts(group))
        attributes = examples.labels[:, group]
        objects = examples.labels[:, -1]
        told = np.log((counts.T[objects] if side == group else counts[attributes]) + ESTIMATORS.unseen_count)
        shares = (self._shares * (attributes >= 0))[:, None]
        truth = np.eye(told.shape[1], dtype=np.float32)[examples.labels[:, side]]
        weights = np.zeros((whitened.shape[1], told.shape[1]), np.float32)
        speed = np.zeros_like(weights)
        penalty = ESTIMATORS.penalty / len(examples)
        for _ in range(_STEPS):
            errors = shares * (softmax(whitened @ weights + told) - truth)
            speed = _MOMENTUM * speed - whitened.T @ errors - penalty * weights
            weights += speed
        rows = (whitening @ weights[:-1]).T
        return Linear(rows, weights[-1] - rows @ self._mean)

    @cached_property
    def _whitened(self) -> tuple[Vectors, Vectors]:
        """No direction then has a variance above 1, so a step of size 1 is safe. The last column is for the bias."""
        variances, axes = np.linalg.eigh(_covariance(self._centred, self._shares))
        whitening = axes / np.sqrt(variances + ESTIMATORS.whitening_shrinkage * variances.mean() + 1e-12)
        return whitening, np.pad(self._centred @ whitening, [(0, 0), (0, 1)], constant_values=1)


def _covariance(rows: Vectors, shares: Vectors) -> Vectors:
    scaled = rows * np.sqrt(shares)[:, None]
    return np.asarray(scaled.T @ scaled)
