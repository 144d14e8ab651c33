"""The labelled things that the adapter learns from, as vectors and numbers."""

from dataclasses import dataclass

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors


@dataclass(frozen=True)
class Examples:
    """A *side* is a group of attributes or, last of all, the objects.

    `labels` [things, sides] holds the position of each word in its side, or -1 for an empty cell. Things of one photo,
    and copies of it, have the same number in `photos`.
    """

    vectors: Vectors
    labels: Positions
    photos: Positions
    sizes: list[int]

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, chosen: Flags | Positions) -> "Examples":
        return Examples(self.vectors[chosen], self.labels[chosen], self.photos[chosen], self.sizes)

    def counts(self, group: int) -> Vectors:
        """[attributes, objects]: the things that show each pair."""
        counts = np.zeros((self.sizes[group], self.sizes[-1]), np.float32)
        labelled = self.labels[:, group] >= 0
        np.add.at(counts, (self.labels[labelled, group], self.labels[labelled, -1]), 1)
        return counts

    def weights(self) -> Vectors:
        """A common pair counts for more than a rare one, but only by the square root of its photos."""
        _, kinds, counts = np.unique(self.labels, axis=0, return_inverse=True, return_counts=True)
        return (counts[kinds.ravel()] ** -0.5).astype(np.float32)
