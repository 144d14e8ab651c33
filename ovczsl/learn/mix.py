"""Choosing the weight of each term from the held-out answers. All weights at zero are the zero-shot model."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Floats, Vectors, log_softmax
from ovczsl.learn.folds import SHRINKAGES, Answers
from ovczsl.learn.terms import Places

_UNSEEN_SHARE = 0.4
# The seen-unseen bias needs this many answers of each kind.
_LEAST_OF_A_KIND = 10
# A term is expected to move the logits by about this much, and by less while the answers are few.
_PRIOR_SPREAD, _ENOUGH_ANSWERS = 6.0, 200
# A pair's only photo cannot be held out to show what it teaches, so the heads move the logits by at least this much.
_LEAST_SPREAD = 0.5
# Added to the true pair's probability, so that a few hopeless photos or wrong labels cannot decide the weights.
_FORGIVEN = 0.05
_NEWTON_STEPS, _HALVINGS, _TOLERANCE = 25, 12, 1e-2
_CAUTIONS = (1.0, 0.5)
_CHANCE_DEVIATIONS, _FEW_ANSWERS = 2, 100


class Mix(NamedTuple):
    shrinkage: float
    weights: Vectors
    # For each held-out answer.
    is_right: Flags


def choose_mix(answers: Answers) -> Mix | None:
    """None, unless some weights name more things right than the zero-shot model does.

    With few answers the weights stay near zero, unless free ones are better by more than chance.
    """
    weights = _answer_weights(answers)
    evidence = weights.sum() / _ENOUGH_ANSWERS
    careful = _better_than_zero_shot(answers, weights, _PRIOR_SPREAD * min(evidence, 1))
    before, is_seen = right_at_zero_shot(answers), answers.is_seen
    # With one photo of each of a few pairs, a small lead is as likely luck as learning.
    if careful and not is_seen.any() and len(before) < _FEW_ANSWERS and not _is_surely_better(careful.is_right, before):
        return None
    free = _better_than_zero_shot(answers, weights, _PRIOR_SPREAD) if evidence < 1 else None
    # Among the seen answers, no thing counts twice.
    if free and _is_surely_better(free.is_right[is_seen], (careful.is_right if careful else before)[is_seen]):
        return free
    return careful


def _is_surely_better(is_right: Flags, rival: Flags) -> bool:
    """A sign test on the answers in which they differ."""
    gains = is_right.astype(int) - rival
    return bool(gains.sum() > _CHANCE_DEVIATIONS * np.linalg.norm(gains))


def _better_than_zero_shot(answers: Answers, weights: Floats, freedom: float) -> Mix | None:
    """The likeliest weights, or else half of them."""
    usable = answers.values if _has_both_kinds(answers) else map(_without_bias, answers.values)
    fits = [_likeliest(answers, values, weights, freedom) for values in usable]
    best = min(range(len(fits)), key=lambda number: fits[number][0])
    values, before = answers.values[best], right_at_zero_shot(answers)
    for caution in _CAUTIONS:
        mix = _tempered(answers, values, (caution * fits[best][1]).astype(np.float32), weights)
        is_right = (answers.zero_shot + values @ mix).argmax(axis=1) == answers.truth
        if weights @ is_right > weights @ before or is_right.all():
            return Mix(SHRINKAGES[best], mix, is_right)
    return None


def right_at_zero_shot(answers: Answers) -> Flags:
    return np.asarray(answers.zero_shot.argmax(axis=1) == answers.truth)


def _answer_weights(answers: Answers) -> Floats:
    """Seen and unseen pairs each get their share. A new pair is seldom a common one, so those count for less.

    A thing is answered twice and is evidence only once, so the weights sum to half of the answers at most.
    """
    weights = np.where(answers.is_seen, 1, answers.counts.astype(np.float64) ** -0.5)
    if not _has_both_kinds(answers):
        return weights / float(2 * weights.mean())
    for kind, share in [(answers.is_seen, 1 - _UNSEEN_SHARE), (~answers.is_seen, _UNSEEN_SHARE)]:
        weights[kind] *= min(share * len(weights) / 2, kind.sum()) / weights[kind].sum()
    return weights


def _has_both_kinds(answers: Answers) -> bool:
    return bool(min(answers.is_seen.sum(), (~answers.is_seen).sum()) >= _LEAST_OF_A_KIND)


def _without_bias(values: Vectors) -> Vectors:
    """Each table tells the seen pairs from the others, which only answers of both kinds can weigh."""
    return values * (np.arange(values.shape[-1]) < Places.among(values.shape[-1]).first_table)


def _likeliest(answers: Answers, values: Vectors, weights: Floats, freedom: float) -> tuple[float, Floats]:
    """Newton's method on the cross-entropy, with a prior that pulls towards zero. Also returns what is left of it."""
    rows, count = np.arange(len(values)), values.shape[-1]
    values = values - values[rows, answers.truth, None]
    spreads = np.sqrt(values.var(axis=1).mean(axis=0, dtype=np.float64))
    pull, lowest = (spreads / freedom) ** 2 + 1e-3, _lowest_weights(spreads)

    def loss_at(mix: Floats) -> tuple[float, Vectors]:
        logs = log_softmax(answers.zero_shot + values @ mix.astype(np.float32))
        return float(pull @ mix**2 / 2 - weights @ np.log(np.exp(logs[rows, answers.truth]) + _FORGIVEN)), logs

    # Where the pretrained model is sure and wrong, the loss is flat around it, so the heads alone are a start too.
    alone = np.where(lowest > 0, lowest / _LEAST_SPREAD, np.nan_to_num(lowest, neginf=0))
    mix = min([lowest.clip(min=0), alone], key=lambda start: loss_at(start)[0])
    loss, logs = loss_at(mix)
    for _ in range(_NEWTON_STEPS):
        shares = np.exp(logs)
        counted = weights * (1 - _FORGIVEN / (shares[rows, answers.truth] + _FORGIVEN))
        expected = (shares[:, None] @ values)[:, 0].astype(np.float64)
        scaled = (values * np.sqrt(shares * counted[:, None].astype(np.float32))[..., None]).reshape(-1, count)
        curvature = scaled.T @ scaled - (expected.T * counted) @ expected + np.diag(pull)
        slope, step = counted @ expected + pull * mix, np.zeros(count)
        is_free = (mix > lowest) | (slope < 0)
        step[is_free] = np.linalg.solve(curvature[is_free][:, is_free], slope[is_free])
        for _ in range(_HALVINGS):
            if (tried := loss_at(moved := np.maximum(mix - step, lowest)))[0] < loss:
                break
            step /= 2
        if tried[0] > loss - _TOLERANCE:
            break
        mix, (loss, logs) = moved, tried
    return loss, mix


def _lowest_weights(spreads: Floats) -> Floats:
    """Holding a thing out lowers its own pair's terms, so a negative weight would only learn the folds."""
    lowest, places = np.zeros(len(spreads)), Places.among(len(spreads))
    lowest[places.pretrained], lowest[places.seen] = -1, -np.inf
    for discriminant in places.discriminants:
        lowest[discriminant] = _LEAST_SPREAD / spreads[discriminant] if spreads[discriminant] > 1e-6 else 0
    return lowest


def _tempered(answers: Answers, values: Vectors, mix: Vectors, weights: Floats) -> Vectors:
    """The same ranking, at the temperature at which the best pair's score best foretells that it is right."""
    logits = answers.zero_shot + values @ mix
    behind, is_right = logits - logits.max(axis=1, keepdims=True), logits.argmax(axis=1) == answers.truth

    def cost(factor: float) -> float:
        return float(weights @ (1 / np.exp(factor * behind).sum(axis=1) - is_right) ** 2 + np.log(factor) ** 2)

    own = np.isin(np.arange(len(mix)), Places.among(len(mix)).pretrained)
    return np.asarray(min(np.geomspace(0.2, 2, 25, dtype=np.float32), key=cost) * (mix + own) - own, np.float32)
