"""Fitting heads to a few labelled photos and many unlabelled ones, by expectation maximisation.

A photo's vector is taken as the mean, plus an effect of each of its words, plus noise. Each round guesses the words of
the unlabelled photos, and fits the effects to the labels and those guesses together.
"""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions, Vectors
from ovczsl.fitted import TEACHING
from ovczsl.learn.columns import RULED_OUT, UNLABELLED, Columns, Grids
from ovczsl.learn.estimators import Linear
from ovczsl.learn.shares import log_excess
from ovczsl.learn.terms import ZeroShot

# The terms of a column's words, and those of a group's pairs.
WORD_TERMS = 4
PAIR_TERMS = 2


class Items(NamedTuple):
    """Photos or things, with their main components and their untaught logits."""

    vectors: Vectors
    components: Vectors
    grids: Grids
    labels: Positions

    def where(self, chosen: Flags | Positions | slice) -> "Items":
        grids = [grid[chosen] for grid in self.grids]
        return Items(self.vectors[chosen], self.components[chosen], grids, self.labels[chosen])


class Terms(NamedTuple):
    """What can be added to the untaught logits. A *mix* has a row of weights for each group: see `values`."""

    # For each column, on the vectors and on their components.
    texts: list[Linear]
    discriminants: list[Linear]
    # For each column, [2, words]: minus each word's mean logit, and the log of its share.
    constants: list[Vectors]
    # For each group, [PAIR_TERMS, attributes, objects].
    pairs: list[Vectors]

    def of_words(self, items: Items, column: int) -> Vectors:
        """[WORD_TERMS, items, words]"""
        heads = self.texts[column](items.vectors), self.discriminants[column](items.components)
        return np.stack(np.broadcast_arrays(*heads, *self.constants[column]))

    def values(self, items: Items, group: int) -> Vectors:
        """[items, terms, pairs]: the terms of the objects, of the group's words, and of their pairs."""
        objects = self.of_words(items, 0)[:, :, None]
        attributes = self.of_words(items, group + 1)[..., None]
        terms = np.stack(np.broadcast_arrays(*objects, *attributes, *self.pairs[group]), axis=1)
        return terms.reshape(*terms.shape[:2], self.pairs[group][0].size)

    def applied(self, items: Items, mix: Vectors) -> Grids:
        objects = np.tensordot(weights_of(mix, 0), self.of_words(items, 0), 1)
        grids = []
        for group, grid in enumerate(items.grids):
            grid = grid + objects[:, None]
            grid += np.tensordot(weights_of(mix, group + 1), self.of_words(items, group + 1), 1)[..., None]
            grid += self.priors(mix, group)
            grids.append(grid)
        return grids

    def priors(self, mix: Vectors, group: int) -> Vectors:
        return np.tensordot(mix[group, -PAIR_TERMS:], self.pairs[group], 1)


def weights_of(mix: Vectors, column: int) -> Vectors:
    """The objects take the mean of what the groups give them."""
    return np.asarray(mix[column - 1, WORD_TERMS:-PAIR_TERMS] if column else mix[:, :WORD_TERMS].mean(axis=0))


def usual_mix(label_count: int) -> Vectors:
    """One group's weights before any answer is looked at. With few labels they stay near the untaught model's zeros."""
    own = TEACHING
    words = [own.text_weight - 1, own.discriminant_weight, own.centring_weight, own.word_share_weight]
    weights = np.array([*words, *words, own.overlap_weight, own.pair_share_weight], np.float32)
    return weights * np.float32(label_count / (label_count + own.half_way_labels))


class _Guesses(NamedTuple):
    """Sums over items, by their weights and their words' probabilities."""

    # [words, components] and [words, words], over the words of all columns.
    sums: Floats
    together: Floats


class Classroom:
    """The unlabelled photos and the main directions of all vectors, which every fold shares."""

    def __init__(self, columns: Columns, labelled: Vectors, unlabelled: Vectors) -> None:
        self._columns = columns
        vectors = np.concatenate([labelled, unlabelled])
        self._mean = vectors.mean(axis=0)
        self._axes, variances = main_axes(vectors - self._mean, TEACHING.components)
        self._mean_variance = variances.mean()
        self._starts = np.cumsum([0, *map(len, columns.words)])
        self._texts = _word_vectors(columns)
        self._unlabelled = self.items(unlabelled, np.full((len(unlabelled), len(columns.names)), UNLABELLED))
        self._scatter = _scatter_of(self._unlabelled)
        self._first_guesses = self._guesses(self._unlabelled, self._unlabelled.grids)

    def items(self, vectors: Vectors, labels: Positions) -> Items:
        return Items(vectors, (vectors - self._mean) @ self._axes, self._columns.grids(vectors), labels)

    def fit(self, labelled: Items, held: Items, mix: Vectors, rounds: int) -> Terms:
        """The first guesses are the untaught model's. Each round guesses again, with the terms so far and the `mix`.

        The `held` items join the unlabelled ones, so that they are answered just as those are.
        """
        held = held._replace(labels=np.full_like(held.labels, UNLABELLED))
        others = self._unlabelled
        mass = TEACHING.unlabelled_weight * len(labelled.labels) + TEACHING.extra_labels
        weight = min(mass / max(len(others.labels) + len(held.labels), 1), TEACHING.most_guess_weight)
        scatter = _scatter_of(labelled) + weight * (self._scatter + _scatter_of(held))
        known = self._guesses(labelled, labelled.grids)
        guessed = [self._first_guesses, self._guesses(held, held.grids)]
        for round_number in range(rounds + 1):
            both = _Guesses(*(ours + weight * sum(theirs) for ours, *theirs in zip(known, *guessed, strict=True)))
            terms = self._terms(both, scatter)
            if round_number < rounds:
                guessed = [self._guesses(items, terms.applied(items, mix)) for items in (others, held)]
                if (labelled.labels < 0).any():
                    known = self._guesses(labelled, terms.applied(labelled, mix))
        return terms

    def rows_of(self, terms: Terms, mix: Vectors, column: int) -> Vectors:
        """For each word of a column: its learnt weights on a vector, its text vector and its bias."""
        text, discriminant, *constants = weights_of(mix, column)
        texts = self._texts[column]
        learnt = terms.discriminants[column].weights @ self._axes.T
        biases = discriminant * (terms.discriminants[column].biases - learnt @ self._mean)
        biases += np.array(constants) @ terms.constants[column]
        return np.column_stack([text * texts + discriminant * learnt, texts, biases]).astype(np.float32)

    def _guesses(self, items: Items, grids: Grids) -> _Guesses:
        labels = items.labels
        if (labels[:, 1:] >= 0).any():
            grids = [
                np.where(_fits(labels[:, n + 1], grid.shape[1])[..., None], grid, RULED_OUT)
                for n, grid in enumerate(grids)
            ]
        objects, given_object = self._columns.shares(grids, labels[:, 0])
        marks = np.hstack([objects, *(np.einsum("nao,no->na", shares, objects) for shares in given_object)])
        marks[marks < 1e-6] = 0
        together = (marks.T @ marks).astype(np.float64)
        for start, end in zip(self._starts, self._starts[1:], strict=False):
            together[start:end, start:end] = np.diag(marks[:, start:end].sum(axis=0))
        return _Guesses((marks.T @ items.components).astype(np.float64), together)

    def _terms(self, guesses: _Guesses, scatter: Vectors) -> Terms:
        counts = guesses.together.diagonal()
        objects = slice(self._starts[1])
        total = counts[objects].sum()
        mean = guesses.sums[objects].sum(axis=0) / total
        sums = guesses.sums - np.outer(counts, mean)
        # All effects are fitted together, so each is what its word adds when the other words stay the same.
        effects = np.linalg.solve(guesses.together + TEACHING.effect_ridge * np.eye(len(counts)), sums)
        noise = (scatter - effects.T @ (sums + TEACHING.effect_ridge * effects)) / total - np.outer(mean, mean)
        noise += TEACHING.noise_shrinkage * self._mean_variance * np.eye(len(noise))
        of_column = np.split(effects, self._starts[1:-1])
        counts_of = np.split(counts, self._starts[1:-1])
        spreads = [(own.T * count) @ own / total for own, count in zip(of_column, counts_of, strict=True)]
        discriminants = []
        for own, spread in zip(of_column, spreads, strict=True):
            weights = np.linalg.solve(noise + TEACHING.other_spread * (sum(spreads) - spread), own.T).T
            biases = -(weights * (mean + own / 2)).sum(axis=1)
            discriminants.append(Linear(weights.astype(np.float32), biases.astype(np.float32)))
        pairs = []
        for column in range(1, len(of_column)):
            # What each word's head answers to the other word's effect.
            overlap = discriminants[column].weights @ of_column[0].T + of_column[column] @ discriminants[0].weights.T
            found = guesses.together[self._starts[column] : self._starts[column + 1], objects]
            expected = np.outer(found.sum(axis=1), found.sum(axis=0)) / max(found.sum(), 1e-9)
            excess = log_excess(found, expected, TEACHING.pair_count)
            pairs.append(np.array([-overlap / 2, excess], np.float32))
        constants = [
            np.array([-texts @ self._mean, np.log(count + TEACHING.word_count)], np.float32)
            for texts, count in zip(self._texts, counts_of, strict=True)
        ]
        return Terms([Linear(texts, np.zeros(1, np.float32)) for texts in self._texts], discriminants, constants, pairs)


def main_axes(centred: Vectors, count: int) -> tuple[Vectors, Vectors]:
    """[d, axes], and the variance along each."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.ascontiguousarray(axes[:, -count:]), variances[-count:].clip(1e-9)


def _scatter_of(items: Items) -> Vectors:
    return items.components.T @ items.components


def _fits(labels: Positions, count: int) -> Flags:
    return np.asarray((labels[:, None] < 0) | (labels[:, None] == np.arange(count)))


def _word_vectors(columns: Columns) -> list[Vectors]:
    """For each column, in logits. An attribute's is its mean over the objects, and a word's over its readings."""
    attributes, objects = columns.read.attributes, columns.read.objects
    vectors, rows = columns.scorer.pair_vectors(columns.every_pair)
    vectors = vectors * np.float32(columns.scorer.logit_scale)
    rows = rows.reshape(len(attributes.words), len(objects.words), 2)
    of_objects, of_attributes = (
        np.stack([side[owners == word].mean(axis=0) for word in range(owners[-1] + 1)])
        for side, owners in [
            (vectors[rows[0, :, 0]], objects.owners),
            (ZeroShot(vectors, rows).words()[0], attributes.owners),
        ]
    )
    return [of_objects, *(of_attributes[places] for places in columns.group_places)]
