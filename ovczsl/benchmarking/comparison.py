"""The figures of stored score matrices, and paired intervals for their differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Floats, Positions
from ovczsl.evaluation.curve import RESAMPLES, Sweep, middle_range
from ovczsl.evaluation.metrics import group_members, has_curve
from ovczsl.evaluation.top_scores import ENDLESS, TopScores

_OF_CURVE = {"AUC": "auc", "HM": "best_hm", "Seen": "best_seen", "Unseen": "best_unseen"}


@dataclass
class Row:
    """`figures` has per cent as [seeds, 1 + RESAMPLES]: on the photos themselves, and then on each draw of them."""

    name: str
    backbone: str = ""
    is_transductive: bool = False
    figures: dict[str, Floats] = field(default_factory=dict)
    published: dict[str, float] = field(default_factory=dict)
    # The score matrix of each seed, from the benchmark's folder.
    files: list[str] = field(default_factory=list)
    # What must be said beside its figures.
    caveats: list[str] = field(default_factory=list)
    # Why it has no figures.
    refusal: str = ""

    def mean(self, measure: str) -> float:
        return float(self.figures[measure][:, 0].mean())

    def spread(self, measure: str) -> float | None:
        values = self.figures[measure][:, 0]
        return float(values.std(ddof=1)) if len(values) > 1 else None


class Difference(NamedTuple):
    """`method` minus `baseline`, in points, with its 95% interval."""

    method: str
    baseline: str
    measure: str
    difference: float
    low: float
    high: float


def figures_of(seeds: Sequence[TopScores]) -> dict[str, Floats]:
    runs = list(map(_resampled, seeds))
    return {measure: 100 * np.array([[draw[measure] for draw in run] for run in runs]) for measure in runs[0][0]}


def differences(rows: Sequence[Row]) -> list[Difference]:
    """Every row against each one before it. Both are scored on the same draw of photos, and each draws its seeds."""
    scored = [(row, _over_seeds(row, number)) for number, row in enumerate(row for row in rows if row.figures)]
    found = []
    for (first, first_draws), (second, second_draws) in combinations(scored, 2):
        for measure in first.figures:
            gaps = second_draws[measure] - first_draws[measure]
            low, high = middle_range(gaps[np.isfinite(gaps)].tolist())
            gap = second.mean(measure) - first.mean(measure)
            found.append(Difference(second.name, first.name, measure, gap, low, high))
    return found


def _over_seeds(row: Row, number: int) -> dict[str, Floats]:
    """Drawing one seed fewer than there are gives their mean its true variance, which drawing all would understate."""
    count = len(next(iter(row.figures.values())))
    seeds = np.random.default_rng([1, number]).integers(count, size=(max(count - 1, 1), RESAMPLES))
    return {name: np.take_along_axis(values[:, 1:], seeds, 0).mean(axis=0) for name, values in row.figures.items()}


def _resampled(top_scores: TopScores) -> list[dict[str, float]]:
    """The first measure is the headline. A group that a draw has no photo of is NaN there."""
    thresholds = top_scores.thresholds(top_scores.top_k)
    draws = _draws([np.flatnonzero(side) for side in (thresholds.is_seen, ~thresholds.is_seen)])
    if not has_curve(top_scores):
        # Only pairs of the photos' own kind compete, as in the conventional protocol.
        hits = thresholds.hits(-ENDLESS if thresholds.is_seen.any() else ENDLESS)
        return [{"Accuracy": float(hits[np.concatenate(draw)].mean())} for draw in draws]
    columns = top_scores.pair_columns
    has_new_words = not (columns.seen_attributes.all() and columns.seen_objects.all())
    groups = {name: members for name, members in group_members(top_scores).items() if has_new_words and members.any()}
    sweep = Sweep(top_scores)
    found = []
    for draw in draws:
        curve = sweep.binned_of(*draw)
        summary = curve.summary()
        figures = {name: summary[key] for name, key in _OF_CURVE.items()}
        photos = np.concatenate(draw)
        hits = thresholds.hits(curve.bias[curve.best_point])[photos]
        for name, members in groups.items():
            own = hits[members[photos]]
            figures[name] = float(own.mean()) if len(own) else np.nan
        found.append(figures)
    return found


def _draws(sides: list[Positions]) -> Iterator[list[Positions]]:
    """The seed is fixed, so every matrix of the same photos meets the same draws."""
    yield sides
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield [random.choice(photos, len(photos)) for photos in sides]
