"""From examples to the tables of a model folder."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Vectors
from ovczsl.learn.estimators import Linear
from ovczsl.learn.examples import Examples
from ovczsl.learn.folds import cross_validate
from ovczsl.learn.mix import choose_mix, right_at_zero_shot
from ovczsl.learn.terms import Terms, ZeroShot


class HeldOut(NamedTuple):
    """For each held-out answer: whether its pair was seen, and whether each model named it right."""

    is_seen: Flags
    zero_shot: Flags
    trained: Flags


class Learnt(NamedTuple):
    """`heads` and `priors` are as a folder stores them, but both in logits. `held_out` has an entry for each group."""

    heads: Vectors
    priors: Vectors
    held_out: list[HeldOut]


def learn(train: Examples, val: Examples, zero_shots: list[ZeroShot], seed: int) -> Learnt:
    """Each group is cross-validated and mixed by itself. The objects' heads are the mean of what the groups choose."""
    random, groups = np.random.default_rng(seed), range(len(zero_shots))
    attributes, objects, priors, held_out = zip(
        *(_learn_group(train, val, group, zero_shots[group], random) for group in groups), strict=True
    )
    of_objects = np.average(objects, axis=0, weights=(train.labels[:, :-1] >= 0).sum(axis=0))
    return Learnt(np.vstack([*attributes, of_objects], dtype=np.float32), np.vstack(priors), list(held_out))


def _learn_group(
    train: Examples, val: Examples, group: int, zero_shot: ZeroShot, random: np.random.Generator
) -> tuple[Vectors, Vectors, Vectors, HeldOut]:
    texts = zero_shot.words()
    heads = [Linear(np.zeros_like(side), np.zeros(len(side), np.float32)) for side in texts]
    priors, held_out = np.zeros(zero_shot.rows.shape[:2], np.float32), HeldOut(*[np.zeros(0, bool)] * 3)
    if answers := cross_validate(train, val, group, zero_shot, random):
        held_out = HeldOut(answers.is_seen, *[right_at_zero_shot(answers)] * 2)
        if mix := choose_mix(answers):
            [terms] = Terms.fit(train, train, group, zero_shot, [mix.shrinkage])
            *heads, priors = terms.mixed(mix.weights)
            held_out = held_out._replace(trained=mix.is_right)
    attributes, objects = (
        np.column_stack([head.weights, side, head.biases]) for head, side in zip(heads, texts, strict=True)
    )
    return attributes, objects, priors, held_out
