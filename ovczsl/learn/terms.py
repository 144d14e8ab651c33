"""The terms that can be added to the zero-shot logits of one group's pairs. The mix gives each its weight."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.fitted import ESTIMATORS
from ovczsl.learn.estimators import Effects, Linear
from ovczsl.learn.examples import Examples


class ZeroShot(NamedTuple):
    """The pretrained model's logit of a pair is the photo's product with the sum of its two `rows` of `vectors`."""

    vectors: Vectors
    rows: Positions

    def words(self) -> tuple[Vectors, Vectors]:
        """A vector for each attribute, averaged over the objects, and for each object."""
        _, columns, counts = np.unique(self.rows[0, :, 1], return_index=True, return_counts=True)
        attributes = np.average(self.vectors[self.rows[:, columns, 1]], axis=1, weights=counts)
        return attributes.astype(np.float32), self.vectors[self.rows[0, :, 0]]

    def logits(self, vectors: Vectors, pairs: Positions) -> Vectors:
        return np.asarray((vectors @ self.vectors.T)[:, self.rows[*pairs.T]].sum(axis=-1))


class Places(NamedTuple):
    """Where some of the terms are in a mix."""

    pretrained: list[int]
    discriminants: list[int]
    first_table: int
    seen: int

    @classmethod
    def among(cls, count: int) -> "Places":
        per_side = (count - 3) // 2
        return cls([0, per_side], [1, per_side + 1], count - 3, count - 2)


class Terms(NamedTuple):
    """Heads for the attributes, heads for the objects, and three [attributes, objects] tables of constants."""

    attributes: list[Linear]
    objects: list[Linear]
    pairs: list[Vectors]

    @classmethod
    def fit(
        cls, examples: Examples, whole: Examples, group: int, zero_shot: ZeroShot, shrinkages: list[float]
    ) -> list["Terms"]:
        """One for each shrinkage. `examples` are all of `whole`, or those that a fold keeps."""
        effects = Effects(examples)
        sides = (group, -1)
        counts = examples.counts(group)
        is_seen = counts > 0
        logs = np.log(counts + ESTIMATORS.chance_count)
        commonness = is_seen * (logs - logs[is_seen].mean())
        descend = len(whole) >= ESTIMATORS.least_to_descend
        pretrained = [Linear(texts, np.zeros(len(texts), np.float32)) for texts in zero_shot.words()]
        descended = [[effects.regression(side, group)] if descend else [] for side in sides]
        fitted = []
        for shrinkage in shrinkages:
            heads = [effects.discriminant(side, shrinkage) for side in sides]
            # What each word's head answers to the other word's effect.
            overlap = heads[0].weights @ effects.of_side[-1].T + effects.of_side[group] @ heads[1].weights.T
            attributes, objects = ([a, b, *c] for a, b, c in zip(pretrained, heads, descended, strict=True))
            tables = [np.asarray(table, np.float32) for table in (-overlap / 2, is_seen, commonness)]
            fitted.append(cls(attributes, objects, tables))
        return fitted

    def values(self, vectors: Vectors, pairs: Positions) -> Vectors:
        """[things, pairs, terms]"""
        attributes, objects = pairs.T
        of_words = [head(vectors)[:, attributes] for head in self.attributes]
        of_words += [head(vectors)[:, objects] for head in self.objects]
        return np.stack(np.broadcast_arrays(*of_words, *(table[attributes, objects] for table in self.pairs)), axis=-1)

    def mixed(self, mix: Vectors) -> tuple[Linear, Linear, Vectors]:
        """The same, as one head for each word and one table."""
        of_attributes, of_objects, of_pairs = np.split(mix, [len(self.attributes), len(mix) - len(self.pairs)])
        return _sum(self.attributes, of_attributes), _sum(self.objects, of_objects), _weighted(self.pairs, of_pairs)


def _sum(heads: list[Linear], weights: Vectors) -> Linear:
    return Linear(*(_weighted(list(parts), weights) for parts in zip(*heads, strict=True)))


def _weighted(arrays: list[Vectors], weights: Vectors) -> Vectors:
    return np.tensordot(weights, np.stack(arrays), 1).astype(np.float32)
