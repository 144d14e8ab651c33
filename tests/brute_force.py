"""The protocol read literally: rank every pair again for each image and bias. It shares no code with the package."""

import itertools
import math

import numpy as np


def random_case(seed, attributes=4, objects=4, images=30, ties=False):
    """Some labels are no candidates, and with `ties` most scores are equal to others."""
    random = np.random.default_rng(seed)
    pairs = np.argwhere(random.random((attributes, objects)) < 0.8)
    train, val, test = random.random((3, len(pairs))) < [[0.45], [0.5], [0.7]]
    train[:2], test[1] = [True, False], True
    labels = np.append([0, 1], random.integers(len(pairs), size=images - 2))
    scores = random.normal(size=(images, len(pairs)))
    scores[np.arange(images), labels] += 1
    scores = (np.round(scores * 2) / 2 if ties else scores).astype(np.float32)
    return {"scores": scores, "labels": labels, "pairs": pairs, "pair_train": train, "pair_val": val, "pair_test": test}


class BruteForce:
    def __init__(self, case, k, open_world):
        self.scores, self.labels, self.pairs = case["scores"], case["labels"], case["pairs"]
        self.seen, self.k = case["pair_train"], k
        self.candidates = np.flatnonzero(self.seen | case["pair_test"] | open_world)
        self.is_seen = self.seen[self.labels]

    def ranking(self, image, bias, columns):
        label = self.labels[image]

        def key(column):
            # In a tie the true pair beats its own side, and loses to the other.
            tie = 1 if column == label else 2 if self.seen[column] == self.seen[label] else 0
            return -(float(self.scores[image, column]) + bias * (not self.seen[column])), tie

        return sorted(columns, key=key)

    def hits(self, bias):
        return np.array(
            [label in self.ranking(i, bias, self.candidates)[: self.k] for i, label in enumerate(self.labels)]
        )

    def point(self, bias):
        hits = self.hits(bias)
        return hits[self.is_seen].mean(), hits[~self.is_seen].mean()

    def summary(self, points):
        return {
            "auc": sum((u2 - u1) * (s1 + s2) / 2 for (s1, u1), (s2, u2) in itertools.pairwise(points)),
            "best_seen": max(s for s, _ in points),
            "best_unseen": max(u for _, u in points),
            "best_hm": max(2 * s * u / (s + u) if s and u else 0 for s, u in points),
        }

    def binned(self):
        gaps = []
        for image in np.flatnonzero(self.hits(1000) & ~self.is_seen):
            seen = sorted(self.scores[image, self.seen], reverse=True)
            kth = seen[self.k - 1] if len(seen) >= self.k else np.float32(-1000)
            gaps.append(float(kth - self.scores[image, self.labels[image]] - np.float32(0.0001)))
        biases = [*sorted(gaps)[:: max(math.floor(len(gaps) / 20), 1)], 1000]
        return self.summary([self.point(bias) for bias in biases])

    def exact(self):
        true = self.scores[np.arange(len(self.labels)), self.labels].astype(float)
        leads = (self.scores - true[:, None]) * np.where(self.is_seen, -1, 1)[:, None]
        breaks = np.unique([-1000, 1000, *leads[self.is_seen[:, None] != self.seen]])
        points = [self.point((low + high) / 2) for low, high in itertools.pairwise(breaks)]
        return self.summary([(points[0][0], 0), *points])

    def at(self, bias):
        attribute, thing, oracle = [], [], []
        for image, label in enumerate(self.labels):
            kept = self.pairs[self.ranking(image, bias, self.candidates)[: self.k]]
            attribute.append(self.pairs[label, 0] in kept[:, 0])
            thing.append(self.pairs[label, 1] in kept[:, 1])
            oracle.append(
                self.ranking(image, bias, np.flatnonzero(self.pairs[:, 1] == self.pairs[label, 1]))[0] == label
            )
        seen, unseen = self.point(bias)
        words = {"attr": np.mean(attribute), "obj": np.mean(thing), "oracle": np.mean(oracle)}
        return {"pair": self.hits(bias).mean(), "seen": seen, "unseen": unseen, **words}
