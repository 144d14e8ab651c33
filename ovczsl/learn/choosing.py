"""Choosing the photos that are most worth a label: varied ones first, then the doubtful, and some at random."""

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, unit
from ovczsl.fitted import TEACHING
from ovczsl.learn.columns import Columns

# Photos this alike may be copies. Like products on white can be too, and then one of them is enough for a batch.
NEAR_COPY_COSINE = 0.97
_MOST_CANDIDATES = 2000
_MOST_LABELLED = 2000
_CELLS = 2**23


def choose(columns: Columns, candidates: Vectors, labelled: Vectors, count: int, seed: int) -> tuple[Positions, Flags]:
    """Rows of `candidates`, which are a random sample, and which of them were drawn at random.

    The random ones are drawn first, so that they stay a fair sample on which accuracy can be measured.
    """
    random = np.random.default_rng([seed, len(labelled)])
    most = max(min(_MOST_CANDIDATES, _CELLS // columns.cells), 2 * count)
    order = random.permutation(len(candidates))[:most]
    vectors = candidates[order]
    directions = unit(vectors)
    wanted_random = _random_among(len(labelled) + count) - _random_among(len(labelled))
    is_free = np.ones(len(vectors), bool)
    chosen: list[int] = []

    def take(row: int) -> None:
        chosen.append(row)
        is_free[directions @ directions[row] >= NEAR_COPY_COSINE] = False
        is_free[row] = False

    while len(chosen) < wanted_random and is_free.any():
        take(int(is_free.argmax()))
    drawn = len(chosen)
    if is_free.any():
        likeness, covered = _likeness(vectors, labelled[random.permutation(len(labelled))[:_MOST_LABELLED]])
        doubts = _doubts(columns, vectors, len(labelled))
    # Each next photo is the one most like the doubtful photos that nothing labelled or chosen is like yet.
    while len(chosen) < count and is_free.any():
        covered = np.maximum(covered, likeness[chosen].max(axis=0, initial=0))
        gains = (np.maximum(likeness - covered, 0) @ doubts + 1e-9) * doubts**TEACHING.own_doubt
        take(int(np.where(is_free, gains, -1).argmax()))
    return order[chosen], np.arange(len(chosen)) < drawn


def _random_among(count: int) -> int:
    """How many of the first `count` labels are drawn at random. Later ones teach less, so more of them measure."""
    late = max(count - TEACHING.early_labels, 0)
    return int(TEACHING.early_random * (count - late) + TEACHING.late_random * late)


def _likeness(vectors: Vectors, labelled: Vectors) -> tuple[Vectors, Vectors]:
    """From 0 to 1: between the candidates, and of each with the labelled photo most like it."""
    mean = vectors.mean(axis=0)
    ours, theirs = (unit(side - mean + np.float32(1e-9)) for side in (vectors, labelled))
    among, nearest = ours @ ours.T, (ours @ theirs.T).max(axis=1, initial=-1)
    return np.exp(TEACHING.likeness_fall * (among - 1)), np.exp(TEACHING.likeness_fall * (nearest - 1))


def _doubts(columns: Columns, vectors: Vectors, label_count: int) -> Vectors:
    """The chance that some cell is wrong. Before there are labels it says little, and all photos count alike."""
    places, scores = columns.answers(vectors)
    doubts = 1 - np.where(places >= 0, scores, 1).prod(axis=1)
    return np.asarray((doubts + 1e-3) ** min(label_count / TEACHING.varied_labels, 1), np.float32)
