"""Choosing the weight of each term from the held-out answers. All weights at zero are the zero-shot model."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Floats, Vectors, log_softmax
from ovczsl.fitted import MIX
from ovczsl.learn.folds import Answers
from ovczsl.learn.terms import Places

_NEWTON_STEPS = 25
_HALVINGS = 12
_TOLERANCE = 1e-2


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
    evidence = weights.sum() / MIX.enough_answers
    careful = _better_than_zero_shot(answers, weights, MIX.prior_spread * min(evidence, 1))
    before = right_at_zero_shot(answers)
    is_seen = answers.is_seen
    # With one photo of each of a few pairs, a small lead is as likely luck as learning.
    is_thin = not is_seen.any() and len(before) < MIX.few_answers
    if careful and is_thin and not _is_surely_better(careful.is_right, before):
        return None
    free = _better_than_zero_shot(answers, weights, MIX.prior_spread) if evidence < 1 else None
    # Among the seen answers, no thing counts twice.
    if free and _is_surely_better(free.is_right[is_seen], (careful.is_right if careful else before)[is_seen]):
        return free
    return careful


def _is_surely_better(is_right: Flags, rival: Flags) -> bool:
    """A sign test on the answers in which they differ."""
    gains = is_right.astype(int) - rival
    return bool(gains.sum() > MIX.chance_deviations * np.linalg.norm(gains))


def _better_than_zero_shot(answers: Answers, weights: Floats, freedom: float) -> Mix | None:
    """The likeliest weights, or else more cautious ones."""
    usable = answers.values if _has_both_kinds(answers) else map(_without_bias, answers.values)
    fits = [_likeliest(answers, values, weights, freedom) for values in usable]
    best = min(range(len(fits)), key=lambda number: fits[number][0])
    values = answers.values[best]
    before = right_at_zero_shot(answers)
    for caution in (1, MIX.caution):
        mix = _tempered(answers, values, (caution * fits[best][1]).astype(np.float32), weights)
        is_right = (answers.zero_shot + values @ mix).argmax(axis=1) == answers.truth
        if weights @ is_right > weights @ before or is_right.all():
            return Mix(answers.shrinkages[best], mix, is_right)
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
    for kind, share in [(answers.is_seen, 1 - MIX.unseen_share), (~answers.is_seen, MIX.unseen_share)]:
        weights[kind] *= min(share * len(weights) / 2, kind.sum()) / weights[kind].sum()
    return weights


def _has_both_kinds(answers: Answers) -> bool:
    return bool(min(answers.is_seen.sum(), (~answers.is_seen).sum()) >= MIX.least_of_a_kind)


def _without_bias(values: Vectors) -> Vectors:
    """Each table tells the seen pairs from the others, which only answers of both kinds can weigh."""
    return values * (np.arange(values.shape[-1]) < Places.among(values.shape[-1]).first_table)


def _likeliest(answers: Answers, values: Vectors, weights: Floats, freedom: float) -> tuple[float, Floats]:
    """Newton's method on the cross-entropy, with a prior that pulls towards zero. Also returns what is left of it."""
    rows = np.arange(len(values))
    count = values.shape[-1]
    values = values - values[rows, answers.truth, None]
    spreads = np.sqrt(values.var(axis=1).mean(axis=0, dtype=np.float64))
    pull = (spreads / freedom) ** 2 + 1e-3
    lowest = _lowest_weights(spreads)

    def loss_at(mix: Floats) -> tuple[float, Vectors]:
        logs = log_softmax(answers.zero_shot + values @ mix.astype(np.float32))
        return float(pull @ mix**2 / 2 - weights @ np.log(np.exp(logs[rows, answers.truth]) + MIX.forgiven)), logs

    # Where the pretrained model is sure and wrong, the loss is flat around it, so the heads alone are a start too.
    alone = np.where(lowest > 0, lowest / MIX.least_spread, np.nan_to_num(lowest, neginf=0))
    mix = min([lowest.clip(min=0), alone], key=lambda start: loss_at(start)[0])
    loss, logs = loss_at(mix)
    for _ in range(_NEWTON_STEPS):
        shares = np.exp(logs)
        counted = weights * (1 - MIX.forgiven / (shares[rows, answers.truth] + MIX.forgiven))
        expected = (shares[:, None] @ values)[:, 0].astype(np.float64)
        scaled = (values * np.sqrt(shares * counted[:, None].astype(np.float32))[..., None]).reshape(-1, count)
        curvature = scaled.T @ scaled - (expected.T * counted) @ expected + np.diag(pull)
        slope = counted @ expected + pull * mix
        is_free = (mix > lowest) | (slope < 0)
        step = np.zeros(count)
        step[is_free] = np.linalg.solve(curvature[is_free][:, is_free], slope[is_free])
        for _ in range(_HALVINGS):
            moved = np.maximum(mix - step, lowest)
            moved_loss, logs = loss_at(moved)
            if moved_loss < loss:
                break
            step /= 2
        if moved_loss > loss - _TOLERANCE:
            break
        mix = moved
        loss = moved_loss
    return loss, mix


def _lowest_weights(spreads: Floats) -> Floats:
    """Holding a thing out lowers its own pair's terms, so a negative weight would only learn the folds."""
    places = Places.among(len(spreads))
    lowest = np.zeros(len(spreads))
    lowest[places.pretrained] = -1
    lowest[places.seen] = -np.inf
    for discriminant in places.discriminants:
        lowest[discriminant] = MIX.least_spread / spreads[discriminant] if spreads[discriminant] > 1e-6 else 0
    return lowest


def _tempered(answers: Answers, values: Vectors, mix: Vectors, weights: Floats) -> Vectors:
    """The same ranking, at the temperature at which the best pair's score best foretells that it is right."""
    logits = answers.zero_shot + values @ mix
    behind = logits - logits.max(axis=1, keepdims=True)
    is_right = logits.argmax(axis=1) == answers.truth

    def cost(factor: float) -> float:
        return float(weights @ (1 / np.exp(factor * behind).sum(axis=1) - is_right) ** 2 + np.log(factor) ** 2)

    own = np.isin(np.arange(len(mix)), Places.among(len(mix)).pretrained)
    factor = min(np.geomspace(0.2, 2, 25, dtype=np.float32), key=cost)
    return np.asarray(factor * (mix + own) - own, np.float32)
