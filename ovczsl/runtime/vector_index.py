"""Vectors held in FAISS, on the GPU when the FAISS build and the device allow it."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.runtime.devices import Device

# The most results that one GPU search returns.
_SHARD_ROWS = 2048
# FAISS's GPU resources serve one thread at a time.
GPU_LOCK = threading.Lock()


def faiss_device(device: Device) -> Device:
    import faiss

    return device if device.gpu is not None and device.gpu < faiss.get_num_gpus() else Device()


class VectorIndex:
    """Exact inner-product search."""

    def __init__(self, vectors: Vectors, device: Device) -> None:
        # Imported late: on macOS and Windows, FAISS can clash with the torch that a first use loads.
        import faiss

        self._gpu = gpu = faiss_device(device).gpu
        self.size_in_bytes = vectors.nbytes
        self._lock: AbstractContextManager[Any] = nullcontext() if gpu is None else GPU_LOCK
        self._shards = []
        with self._lock:
            for start in range(0, len(vectors), _SHARD_ROWS):
                shard: Any = faiss.IndexFlatIP(vectors.shape[1])
                shard.add(vectors[start : start + _SHARD_ROWS])
                self._shards.append(shard if gpu is None else faiss.index_cpu_to_gpu(_gpu_resources(), gpu, shard))

    def search(self, query: Vectors, count: int, reach: float = 0, slack: float = 0) -> tuple[Positions, Vectors]:
        """Rows in ascending order, and their inner products with the query.

        They include the `count` best and all within `reach` of the best. They would still do so if the products were
        moved against each other by up to `slack`. Each shard is asked only for rows above what earlier ones rule out.
        """
        rows, products, leaders, floor = [], [], np.empty(0, np.float32), -np.inf
        for number, shard in enumerate(self._shards):
            found, values = self._above(shard, query, floor)
            rows.append(number * _SHARD_ROWS + found)
            products.append(values)
            leaders = np.concatenate([leaders, values])
            if len(leaders) >= count:
                leaders = np.partition(leaders, -count)[-count:]
                floor = min(float(leaders[0]), float(leaders.max()) - reach) - slack
        return np.concatenate(rows), np.concatenate(products)

    def _above(self, shard: Any, query: Vectors, floor: float) -> tuple[Positions, Vectors]:
        if self._gpu is None:
            _, values, rows = shard.range_search(query[None], floor)
            return rows, values
        # FAISS has no range search on a GPU.
        with self._lock:
            (values,), (rows,) = shard.search(query[None], shard.ntotal)
        kept = np.flatnonzero(values > floor)
        kept = kept[np.argsort(rows[kept])]
        return rows[kept], values[kept]

    def row(self, number: int) -> Vectors:
        with self._lock:
            return np.asarray(self._shards[number // _SHARD_ROWS].reconstruct(number % _SHARD_ROWS))


def to_gpu(index: Any, gpu: int) -> Any:
    """For an index of product codes, whose look-up tables fit a GPU only in half precision."""
    import faiss

    options = faiss.GpuClonerOptions()
    options.useFloat16 = True
    with GPU_LOCK:
        return faiss.index_cpu_to_gpu(_gpu_resources(), gpu, index, options)


@cache
def _gpu_resources() -> Any:
    import faiss

    return faiss.StandardGpuResources()
