"""How likely each label is to be wrong, by the answers of models that did not learn from its photo."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Scores, Vectors, softmax
from ovczsl.learn.examples import Examples

_FOLDS = 10
# The share of labels that is taken to be wrong before any photo is looked at.
_WRONG_SHARE = 0.05
# Added to the variances of the discriminant's noise, in mean variances.
_SHRINKAGE = 4
_NEIGHBOUR_SHARPNESS = 10
_LEAST_VOTE = 0.01
_UNSEEN_COUNT = 0.5
# These make the logits of the texts and of the discriminant about as large as those of the other terms.
_TEXT_SCALE = 100
_DISCRIMINANT_SCALE = 0.2
_MIX_PENALTY = 2
_MIX_STEPS = 20
# Past these, samples stand for all labels, so that the time grows only in step with their number.
_MOST_TEACHERS = 10_000
_MIX_CELLS = 2**15
_ROWS_AT_ONCE = 512


class Doubts(NamedTuple):
    """[things, sides]: the position of the likeliest word, or -1 for an empty cell, and that the label is wrong."""

    best: Positions
    scores: Scores


def doubts_of(examples: Examples, texts: list[Vectors]) -> Doubts:
    """`texts` has a vector for each word of each side. Any cell may be empty, also that of the object."""
    random = np.random.default_rng(0)
    _, photos = np.unique(examples.photos, return_inverse=True)
    folds = random.permutation(photos.max() + 1)[photos] % _FOLDS
    doubts = Doubts(np.full(examples.labels.shape, -1), np.zeros(examples.labels.shape, np.float32))
    for side, size in enumerate(examples.sizes):
        words = examples.labels[:, side]
        rows = random.permutation(np.flatnonzero(words >= 0))
        if size < 2 or not len(rows):
            doubts.best[rows, side] = 0
            continue
        teachers = _rare_words_first(rows, words[rows])[:_MOST_TEACHERS]
        centre = examples.vectors[teachers].mean(axis=0)
        used_folds = np.unique(folds[rows])
        judges = [_Judge(examples, side, teachers[folds[teachers] != fold], centre, texts[side]) for fold in used_folds]
        held_out = [rows[folds[rows] == fold] for fold in used_folds]
        samples = [held[: max(_MIX_CELLS // (size * _FOLDS), _FOLDS)] for held in held_out]
        terms = np.concatenate([judge.terms(sample) for judge, sample in zip(judges, samples, strict=True)])
        sampled = np.concatenate(samples)
        for fold, judge, held in zip(used_folds, judges, held_out, strict=True):
            is_kept = folds[sampled] != fold
            mix = _fit_mix(terms[is_kept], words[sampled[is_kept]])
            for some in np.array_split(held, len(held) // _ROWS_AT_ONCE + 1):
                shares = softmax(judge.terms(some) @ mix)
                doubts.best[some, side] = shares.argmax(axis=1)
                doubts.scores[some, side] = _chance_of_wrong(shares, words[some])
    return doubts


class _Judge:
    """What the `teachers` say of one side's words. It takes a thing's labels on the other sides as given."""

    def __init__(self, examples: Examples, side: int, teachers: Positions, centre: Vectors, texts: Vectors) -> None:
        self._examples = examples
        self._side = side
        self._teachers = teachers
        self._centre = centre
        self._texts = _TEXT_SCALE * texts
        own = self._marks(teachers, side)
        others = self._other_marks(teachers)
        self._counts = own.sum(axis=0)
        self._pair_logs = np.log(others.T @ own + _UNSEEN_COUNT)
        marks = np.hstack([own, others])
        directions = self._directions(teachers)
        effects = np.linalg.solve(marks.T @ marks + np.eye(marks.shape[1], dtype=np.float32), marks.T @ directions)
        self._own_effects, self._other_effects = np.split(effects, [len(texts)])
        rest = directions - marks @ effects
        noise = rest.T @ rest / max(len(rest), 1)
        noise[np.diag_indices(len(noise))] += _SHRINKAGE * max(np.trace(noise), 1e-3) / len(noise)
        self._weights = _DISCRIMINANT_SCALE * np.linalg.solve(noise, self._own_effects.T)

    def terms(self, rows: Positions) -> Vectors:
        """[things, words, terms]: logits, of which the mix takes a weighted sum."""
        vectors = self._examples.vectors[rows]
        directions = self._directions(rows)
        others = self._other_marks(rows)
        discriminant = (directions - others @ self._other_effects) @ self._weights
        discriminant -= (self._own_effects * self._weights.T).sum(axis=1) / 2
        closeness = np.exp(_NEIGHBOUR_SHARPNESS * (directions @ self._directions(self._teachers).T))
        votes = closeness @ self._marks(self._teachers, self._side) / (closeness.sum(axis=1, keepdims=True) + 1e-12)
        terms = [
            vectors @ self._texts.T,
            (vectors - self._centre) @ self._texts.T,
            discriminant,
            np.log(votes + _LEAST_VOTE),
            others @ self._pair_logs,
            np.log(self._counts + 1),
            self._counts == 0,  # The learnt terms all speak against a word's only label.
        ]
        return np.stack(np.broadcast_arrays(*terms), axis=-1, dtype=np.float32)

    def _directions(self, rows: Positions) -> Vectors:
        centred = self._examples.vectors[rows] - self._centre
        return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6))

    def _marks(self, rows: Positions, side: int) -> Vectors:
        return np.asarray(self._examples.labels[rows, side, None] == np.arange(self._examples.sizes[side]), np.float32)

    def _other_marks(self, rows: Positions) -> Vectors:
        marks = [self._marks(rows, side) for side in range(len(self._examples.sizes)) if side != self._side]
        return np.hstack([np.zeros((len(rows), 0), np.float32), *marks])


def _rare_words_first(rows: Positions, words: Positions) -> Positions:
    """Every word's first row, then every word's second, and so on."""
    order = np.argsort(words, kind="stable")
    ranks = np.arange(len(rows)) - np.searchsorted(words[order], words[order])
    return rows[order[np.argsort(ranks, kind="stable")]]


def _chance_of_wrong(shares: Vectors, labels: Positions) -> Scores:
    """Bayes' rule, where a wrong label is any other word with equal chance."""
    of_label = shares[np.arange(len(labels)), labels]
    if_wrong = _WRONG_SHARE * (1 - of_label) / (shares.shape[1] - 1)
    return np.asarray(if_wrong / (if_wrong + (1 - _WRONG_SHARE) * of_label))


def _fit_mix(terms: Vectors, labels: Positions) -> Vectors:
    """The likeliest weights, by Newton's method. Each label counts by the chance that it is right.

    None may be negative: a held-out word is a little rarer among the teachers, which would give its label away.
    """
    count = terms.shape[-1]
    mix = np.zeros(count, np.float32)
    of_labels = terms[np.arange(len(labels)), labels]
    for _ in range(_MIX_STEPS):
        shares = softmax(terms @ mix)
        trust = 1 - _chance_of_wrong(shares, labels)
        expected = (shares[:, None] @ terms)[:, 0]
        spread = ((terms - expected[:, None]) * np.sqrt(shares * trust[:, None])[..., None]).reshape(-1, count)
        curvature = spread.T @ spread + _MIX_PENALTY * np.eye(count)
        slope = trust @ (of_labels - expected) - _MIX_PENALTY * mix
        free = (mix > 0) | (slope > 0)
        mix[free] += np.linalg.solve(curvature[np.ix_(free, free)], slope[free]) / 2
        mix = mix.clip(min=0)
    return mix
