"""The default learner on made-up vectors, whose truth is known."""

import numpy as np
import pytest
import torch

from ovczsl.learn.estimators import Effects
from ovczsl.learn.examples import Examples
from ovczsl.learn.learning import fit_tables
from ovczsl.learn.terms import ZeroShot

SIDE, WIDTH = 6, 48
EVERY_PAIR = np.argwhere(np.ones((SIDE, SIDE)))
SEEN = EVERY_PAIR[EVERY_PAIR.sum(axis=1) % 3 > 0]


class World:
    """A vector is the sum of its words' effects and noise. The pretrained model knows the effects with an error."""

    def __init__(self, seed, error, noise=1.5):
        self.random, self.noise = np.random.default_rng(seed), noise
        self.effects = self.random.normal(size=(2, SIDE, WIDTH)) * [[[0.5]], [[1.5]]]
        texts = self.effects / np.linalg.norm(self.effects, axis=2, keepdims=True)
        texts = texts + error * self.random.normal(size=texts.shape) / np.sqrt(WIDTH)
        rows = np.stack([EVERY_PAIR[:, 1], SIDE + EVERY_PAIR[:, 0]], axis=1).reshape(SIDE, SIDE, 2)
        self.zero_shot = ZeroShot(np.vstack(texts[::-1], dtype=np.float32), rows)

    def examples(self, pairs, each):
        labels = pairs.repeat(each, axis=0)
        vectors = self.effects[0, labels[:, 0]] + self.effects[1, labels[:, 1]]
        vectors += self.noise * self.random.normal(size=vectors.shape)
        return Examples(vectors.astype(np.float32), labels, np.arange(len(labels)), [SIDE, SIDE])

    def answers(self, train, test):
        """Without and with training: whether each test answer is right, and its probability."""
        heads, priors, _ = fit_tables(train, train.where(np.zeros(len(train), bool)), [self.zero_shot], seed=0)
        before = self.zero_shot.logits(test.vectors, EVERY_PAIR)
        words = test.vectors @ heads[:, :WIDTH].T + heads[:, -1]
        after = before + words[:, EVERY_PAIR[:, 0]] + words[:, SIDE + EVERY_PAIR[:, 1]] + priors.ravel()
        best = [torch.from_numpy(logits).softmax(dim=1).max(dim=1) for logits in (before, after)]
        return [((EVERY_PAIR[column] == test.labels).all(axis=1), score.numpy()) for score, column in best]


@pytest.mark.parametrize("each", [8, 90], ids=["closed form", "with the gradient stage"])
def test_it_learns_seen_and_unseen_pairs_and_its_scores_hold(each):
    world = World(0, error=2)
    test = world.examples(EVERY_PAIR, 60)
    (before, _), (after, scores) = world.answers(world.examples(SEEN, each), test)
    for photos in (test.labels.sum(axis=1) % 3 > 0, test.labels.sum(axis=1) % 3 == 0):
        assert after[photos].mean() > before[photos].mean() + 0.3
    assert scores.mean() == pytest.approx(after.mean(), abs=0.06)


@pytest.mark.parametrize("each", [1, 2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_few_photos_do_not_spoil_a_good_pretrained_model(each, seed):
    world = World(seed, error=0, noise=2)
    (before, _), (after, _) = world.answers(world.examples(SEEN, each), world.examples(SEEN, 100))
    assert after.mean() > before.mean() - 0.02


def test_an_attribute_does_not_learn_the_object_that_it_mostly_comes_with():
    world = World(1, error=0, noise=0.5)
    mostly = np.vstack([np.stack([np.arange(SIDE)] * 2, axis=1).repeat(12, axis=0), SEEN])
    effects, test = Effects(world.examples(mostly, 3)), world.examples(EVERY_PAIR, 10)
    for head in (effects.discriminant(0, 0.5), effects.regression(0, 0)):
        assert (head(test.vectors).argmax(axis=1) == test.labels[:, 0]).mean() > 0.9


def test_the_effects_are_those_of_weighted_ridge_regression_with_empty_cells():
    examples = World(2, error=0).examples(np.vstack([SEEN, SEEN[:5]]), 2)
    examples.labels[::7, 0] = -1
    roots = np.array([(examples.labels == row).all(axis=1).sum() for row in examples.labels])[:, None] ** -0.25
    marks = np.hstack([examples.labels[:, [side]] == np.arange(SIDE) for side in (0, 1)])
    centred = examples.vectors - np.average(examples.vectors, axis=0, weights=roots[:, 0] ** 2)
    design = np.vstack([roots * marks, np.sqrt(0.5) * np.eye(2 * SIDE)])
    expected = np.linalg.lstsq(design, np.vstack([roots * centred, np.zeros((2 * SIDE, WIDTH))]))[0]
    np.testing.assert_allclose(np.vstack(Effects(examples).of_side), expected, atol=1e-4)
