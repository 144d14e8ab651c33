"""A stored vector: a float32 scale, and then 16-bit whole numbers. That is as small as float16, and more exact."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Vectors

_LARGEST = 2**15 - 1


class Packed(NamedTuple):
    scales: Vectors
    levels: NDArray[np.int16]

    @classmethod
    def of(cls, blobs: Sequence[bytes]) -> "Packed":
        rows = np.frombuffer(b"".join(blobs), _row_type(len(blobs[0]) // 2 - 2))
        return cls(rows["scale"], rows["levels"])

    def vectors(self) -> Vectors:
        return self.levels * self.scales[:, None]

    def products(self, query: Vectors) -> Vectors:
        """Without a float copy of the rows."""
        result: Vectors = np.einsum("rd,d->r", self.levels, query) * self.scales
        return result


def pack(vectors: Vectors) -> list[bytes]:
    rows = np.empty(len(vectors), _row_type(vectors.shape[1]))
    rows["scale"] = np.abs(vectors).max(axis=1).clip(1e-30) / _LARGEST
    rows["levels"] = np.rint(vectors / rows["scale"][:, None])
    return [row.tobytes() for row in rows]


def _row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("scale", "<f4"), ("levels", "<i2", (width,))])
