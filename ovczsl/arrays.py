"""The array types that the packages share, and a few operations on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Scores = NDArray[np.float32]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Positions = NDArray[np.int64]


def cosines(first: Vectors, second: Vectors) -> Vectors:
    """Row by row."""
    result: Vectors = (unit(first) * unit(second)).sum(axis=-1)
    return result


def unit(vectors: Vectors) -> Vectors:
    result: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result


def largest(values: NDArray[np.floating[Any]], count: int) -> Positions:
    """Positions of the largest values, best first. Ties go to the earlier one, so `count` never reorders them."""
    if not len(values):
        return np.empty(0, np.int64)
    cut = max(len(values) - count, 0)
    candidates = np.flatnonzero(values >= np.partition(values, cut)[cut])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def row_products(rows: Vectors, vector: Vectors) -> Vectors:
    """`rows @ vector`, without BLAS: its threads would go on spinning while the next photo is encoded."""
    products: Vectors = np.einsum("rd,d->r", rows, vector)
    return products


def products(images: Vectors, rows: Vectors) -> Scores:
    """[images, rows]"""
    return row_products(rows, images[0])[None] if len(images) == 1 else images @ rows.T


def logistic(logits: NDArray[Any]) -> NDArray[Any]:
    """In a form that cannot overflow."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def log_softmax(logits: Vectors) -> Vectors:
    """Over the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Vectors = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def softmax(logits: Vectors) -> Vectors:
    return np.exp(log_softmax(logits))
