"""Accuracy per cluster of related words, as in the OV-CZSL paper's Figure 4."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Scores
from ovczsl.evaluation.metrics import Metrics, share
from ovczsl.evaluation.top_scores import TopScores

_NEIGHBOURS = 5
_LEAST_WORDS = 3


class WordSpace(NamedTuple):
    """Vectors by word. Two words whose cosine reaches `threshold` may be linked."""

    attributes: Mapping[str, Scores]
    objects: Mapping[str, Scores]
    threshold: float
    source: str


def cluster_words(vectors: Mapping[str, Scores], threshold: float) -> list[list[str]]:
    """Link each word to its nearest few, then keep taking the free word with the most free links, along with them.

    Connected components would chain unrelated words together.
    """
    words = sorted(vectors)
    if len(words) < _LEAST_WORDS:
        return []
    matrix = np.stack([vectors[word] for word in words])
    matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)
    neighbours = np.empty((len(words), min(_NEIGHBOURS, len(words) - 1)), dtype=np.int64)
    linked = np.empty(neighbours.shape, dtype=bool)
    for number, vector in enumerate(matrix):
        likeness = matrix @ vector
        likeness[number] = -np.inf
        neighbours[number] = np.argsort(-likeness, kind="stable")[: neighbours.shape[1]]
        linked[number] = likeness[neighbours[number]] >= threshold

    free = np.ones(len(words), dtype=bool)
    clusters: list[list[str]] = []
    while True:
        free_links = linked & free[neighbours] & free[:, None]
        centre = int(free_links.sum(axis=1).argmax())
        members = [centre, *neighbours[centre, free_links[centre]]]
        if len(members) < _LEAST_WORDS:
            return clusters
        free[members] = False
        clusters.append([words[member] for member in members])


def cluster_accuracy(top_scores: TopScores, space: WordSpace) -> Metrics:
    """Among the images whose true word is in a cluster, the share whose top-1 pair has exactly that word."""
    pair_columns = top_scores.pair_columns
    true_words = pair_columns.pairs[top_scores.labels]
    right = pair_columns.pairs[top_scores.predictions(0)] == true_words
    table: Metrics = {"source": space.source}
    for side, (kind, words, seen, vectors) in enumerate(
        [
            ("attributes", pair_columns.attributes, pair_columns.seen_attributes, space.attributes),
            ("objects", pair_columns.objects, pair_columns.seen_objects, space.objects),
        ]
    ):
        position = {word: number for number, word in enumerate(words)}
        table[kind] = []
        for cluster in cluster_words(vectors, space.threshold):
            members = [position[word] for word in cluster]
            if not seen[members].any():
                continue
            inside = np.isin(true_words[:, side], members)
            is_seen = seen[true_words[:, side]]
            parts = {"all": inside, "seen": inside & is_seen, "unseen": inside & ~is_seen}
            figures = {
                name: {"accuracy": share(right[images, side]), "images": int(images.sum())}
                for name, images in parts.items()
            }
            table[kind].append(
                {"words": cluster, "unseen_words": [w for w in cluster if not seen[position[w]]], **figures}
            )
    return table
