"""Cross-validation that holds out photos, and also whole pairs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ovczsl.arrays import Flags, Positions, Vectors
from ovczsl.fitted import ESTIMATORS
from ovczsl.learn.examples import Examples
from ovczsl.learn.terms import Terms, ZeroShot

_FOLDS = 5
# Past these, a random sample of the unseen pairs competes, and a random sample of the things is answered.
_UNSEEN_PAIRS = 1000
_CELLS = 2**21
_LEAST_ANSWERS = 500


@dataclass(frozen=True)
class Answers:
    """For things that the heads were not fitted on. A pair that a fold cannot know has a logit of minus infinity."""

    zero_shot: Vectors
    # For each shrinkage, [things, pairs, terms].
    values: list[Vectors]
    shrinkages: list[float]
    truth: Positions
    is_seen: Flags
    # The things that show each true pair.
    counts: Vectors


def cross_validate(
    train: Examples, val: Examples, group: int, zero_shot: ZeroShot, random: Generator
) -> Answers | None:
    """None if no thing can be held out without taking the last example of one of its words."""
    counts = train.counts(group) + val.counts(group)
    others = random.permutation(np.argwhere(counts == 0))[:_UNSEEN_PAIRS]
    pairs = np.concatenate([np.argwhere(counts > 0), others])
    column_of = np.zeros(counts.shape, np.int64)
    column_of[*pairs.T] = range(len(pairs))
    most = max(_CELLS // len(pairs), _LEAST_ANSWERS) // (2 * _FOLDS)
    shrinkages = [ESTIMATORS.shrinkage * ESTIMATORS.shrinkage_factor**power for power in (-1, 0, 1)]
    parts = []
    for kept, held, shares in _folds(train, val, group, random):
        known = kept.counts(group)
        can_know = np.outer(known.any(axis=1), np.bincount(kept.labels[:, -1], minlength=known.shape[1]) > 0)
        usable = np.flatnonzero((held.labels[:, group] >= 0) & can_know[held.labels[:, group], held.labels[:, -1]])
        if len(usable):
            held = held.where(random.permutation(usable)[: shares * most])
            true = held.labels[:, group], held.labels[:, -1]
            logits = np.where(can_know[*pairs.T], zero_shot.logits(held.vectors, pairs), -np.inf)
            values = [one.values(held.vectors, pairs) for one in Terms.fit(kept, train, group, zero_shot, shrinkages)]
            parts.append([logits, column_of[true], known[true] > 0, counts[true], *values])
    if not parts:
        return None
    logits, truth, is_seen, true_counts, *values = map(np.concatenate, zip(*parts, strict=True))
    return Answers(logits, values, shrinkages, truth, is_seen, true_counts)


def _folds(train: Examples, val: Examples, group: int, random: Generator) -> Iterator[tuple[Examples, Examples, int]]:
    """What is kept, what is held out, and how many folds' worth of answers that may give."""
    pairs = np.unique(train.labels[:, [group, -1]], axis=0, return_inverse=True)[1].ravel()
    pairs = random.permutation(pairs.max() + 1)[pairs]
    # Photos are dealt out pair by pair, so that every fold keeps most of each pair.
    _, firsts, photos = np.unique(train.photos, return_index=True, return_inverse=True)
    by_photo = np.argsort(np.lexsort((random.random(len(firsts)), pairs[firsts])))[photos] % _FOLDS
    for fold in range(_FOLDS):
        yield train.where(by_photo != fold), train.where(by_photo == fold), 1
        is_held = pairs % _FOLDS == fold
        yield train.where(~is_held), train.where(is_held), 1
    yield train, val, _FOLDS
