"""Many boxes at once. Each row is left, top, right and bottom."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Vectors

# Fractions of a photo, or pixels.
Edge = TypeVar("Edge", np.float32, np.int64)


def areas(boxes: NDArray[Edge]) -> NDArray[Edge]:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def shared_areas(first: NDArray[Edge], second: NDArray[Edge]) -> NDArray[Edge]:
    """[first, second]"""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.asarray(sides.clip(0).prod(axis=2))


def overlaps(first: Vectors, second: Vectors) -> Vectors:
    """[first, second]: the intersection over the union, IoU."""
    shared = shared_areas(first, second)
    return np.asarray(shared / (areas(first)[:, None] + areas(second) - shared))


def around(boxes: Vectors) -> Vectors:
    """The smallest box that holds them all."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
