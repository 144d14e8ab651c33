"""Vectors held in FAISS, on the GPU when the FAISS build and the device allow it."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from ovczsl.inference.runtime import Device, Vectors

# The most results that one GPU search returns.
_SHARD_ROWS = 2048
# FAISS's GPU resources serve one thread at a time.
_GPU_LOCK = threading.Lock()


def faiss_device(device: Device) -> Device:
    import faiss

    return device if device.gpu is not None and device.gpu < faiss.get_num_gpus() else Device()


class VectorIndex:
    """Exact inner-product search that returns every row, because a probability needs them all."""

    def __init__(self, vectors: Vectors, device: Device) -> None:
        # Imported late: on macOS and Windows, FAISS can clash with the torch that a first use loads.
        import faiss

        gpu = faiss_device(device).gpu
        self.size_in_bytes = vectors.nbytes
        self._lock: AbstractContextManager[Any] = nullcontext() if gpu is None else _GPU_LOCK
        self._shards = []
        with self._lock:
            for start in range(0, len(vectors), _SHARD_ROWS):
                shard: Any = faiss.IndexFlatIP(vectors.shape[1])
                shard.add(vectors[start : start + _SHARD_ROWS])
                self._shards.append(shard if gpu is None else faiss.index_cpu_to_gpu(_gpu_resources(), gpu, shard))

    def similarities(self, query: Vectors) -> Vectors:
        """The query's inner product with each row, in row order."""
        with self._lock:
            found = [shard.search(query[None], shard.ntotal) for shard in self._shards]
        return np.concatenate([values[0, np.argsort(rows[0])] for values, rows in found])

    def row(self, number: int) -> Vectors:
        with self._lock:
            return np.asarray(self._shards[number // _SHARD_ROWS].reconstruct(number % _SHARD_ROWS))


@cache
def _gpu_resources() -> Any:
    import faiss

    return faiss.StandardGpuResources()
