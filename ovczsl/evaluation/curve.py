"""Seen against unseen accuracy as the bias moves: the papers' binned curve, and the exact one."""

from dataclasses import dataclass

import numpy as np

from ovczsl.arrays import Floats, Positions
from ovczsl.evaluation.top_scores import ENDLESS, Thresholds, TopScores

# Both constants are the field's. Every published figure depends on them.
_BINS = 20
_NUDGE = np.float32(0.0001)

RESAMPLES = 1000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Curve:
    bias: Floats
    seen: Floats
    unseen: Floats

    @property
    def harmonic_means(self) -> Floats:
        total = self.seen + self.unseen
        return 2 * self.seen * self.unseen / np.where(total > 0, total, 1)

    @property
    def best_point(self) -> int:
        return int(self.harmonic_means.argmax())

    def summary(self) -> dict[str, float]:
        return {
            "auc": float(np.trapezoid(self.seen, self.unseen)),
            "best_seen": float(self.seen.max()),
            "best_unseen": float(self.unseen.max()),
            "best_hm": float(self.harmonic_means.max()),
        }


class Sweep:
    """Both curves need seen and unseen images."""

    def __init__(self, top_scores: TopScores) -> None:
        self._thresholds: Thresholds = top_scores.thresholds(top_scores.top_k)
        gaps = top_scores.seen.scores[:, -1] - top_scores.true_scores - _NUDGE
        self._field_biases = np.maximum(gaps.astype(np.float64), -ENDLESS)
        self._seen_images = np.flatnonzero(self._thresholds.is_seen)
        self._unseen_images = np.flatnonzero(~self._thresholds.is_seen)

    def binned(self) -> Curve:
        return self.binned_of(self._seen_images, self._unseen_images)

    def exact(self) -> Curve:
        """One point per stretch between thresholds. Where a seen and an unseen threshold tie, the step is a slope."""
        values = self._thresholds.values[self._thresholds.can_hit]
        just_above = np.nextafter(np.unique(values[np.isfinite(values)]), np.inf)
        curve = self._curve(np.append(-ENDLESS, just_above), self._seen_images, self._unseen_images)
        # The area starts at zero unseen accuracy, even if some unseen images are hits at every bias.
        return Curve(np.append(-ENDLESS, curve.bias), np.append(curve.seen[0], curve.seen), np.append(0, curve.unseen))

    def intervals(self) -> dict[str, list[float]]:
        """Bootstrap percentiles of the binned figures, drawing seen and unseen images apart."""
        random = np.random.default_rng(0)
        draws = [
            self.binned_of(
                *(random.choice(images, len(images)) for images in (self._seen_images, self._unseen_images))
            ).summary()
            for _ in range(RESAMPLES)
        ]
        return {name: middle_range([draw[name] for draw in draws]) for name in draws[0]}

    def binned_of(self, seen_images: Positions, unseen_images: Positions) -> Curve:
        biases = np.sort(self._field_biases[unseen_images[self._thresholds.can_hit[unseen_images]]])
        return self._curve(np.append(biases[:: max(len(biases) // _BINS, 1)], ENDLESS), seen_images, unseen_images)

    def _curve(self, biases: Floats, seen_images: Positions, unseen_images: Positions) -> Curve:
        seen, unseen = (
            np.sort(self._thresholds.values[images[self._thresholds.can_hit[images]]])
            for images in (seen_images, unseen_images)
        )
        seen_hits = len(seen) - np.searchsorted(seen, biases, "right")
        unseen_hits = np.searchsorted(unseen, biases)
        return Curve(biases, seen_hits / len(seen_images), unseen_hits / len(unseen_images))


def accuracy_interval(accuracy: float, count: int) -> list[float]:
    """Resampling `count` hits and misses is a binomial draw."""
    return middle_range((np.random.default_rng(0).binomial(count, accuracy, RESAMPLES) / count).tolist())


def middle_range(values: list[float]) -> list[float]:
    return [float(end) for end in np.quantile(values, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])]
