"""Vectors held in FAISS, on the GPU when the FAISS build and the device allow it, or else in NumPy."""

import platform
import threading
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.runtime.devices import Device

# The most results that one GPU search returns.
_SHARD_ROWS = 2048
# FAISS's GPU resources serve one thread at a time. The garbage collector may free an index while it is held.
_GPU_LOCK = threading.RLock()


def may_load_faiss() -> bool:
    """Ask before every import of FAISS.

    On macOS, FAISS and torch each bring an OpenMP library, and a process with both crashes. The user's program may
    import torch at any time, so what counts is whether it is installed.
    """
    return platform.system() != "Darwin" or find_spec("torch") is None


class GpuIndex:
    """A FAISS index on a GPU, which is made, used and freed under the lock."""

    def __init__(self, index: Any, gpu: int, half_tables: bool = False) -> None:
        """The look-up tables of product codes fit a GPU only in half precision."""
        import faiss

        self.ntotal = index.ntotal
        options = faiss.GpuClonerOptions()
        options.useFloat16 = half_tables
        with _GPU_LOCK:
            self._index: Any = faiss.index_cpu_to_gpu(_gpu_resources(), gpu, index, options)

    def search(self, *arguments: Any, **settings: Any) -> Any:
        with _GPU_LOCK:
            return self._index.search(*arguments, **settings)

    def __del__(self) -> None:
        with _GPU_LOCK:
            self._index = None


def faiss_status(device: Device) -> str:
    if not may_load_faiss():
        return "not used, because it clashes with torch on macOS; NumPy searches exactly"
    import faiss

    return f"{faiss.__version__} on {faiss_device(device)}"


def faiss_device(device: Device) -> Device:
    if not may_load_faiss():
        return Device()
    import faiss

    return device if device.gpu is not None and device.gpu < faiss.get_num_gpus() else Device()


class VectorIndex:
    """Exact inner-product search."""

    def __init__(self, vectors: Vectors, device: Device) -> None:
        self._uses_faiss = may_load_faiss()
        self._gpu = faiss_device(device).gpu
        self.size_in_bytes = vectors.nbytes
        starts = range(0, len(vectors), _SHARD_ROWS)
        self._shards = [self._shard(vectors[start : start + _SHARD_ROWS]) for start in starts]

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

    def _shard(self, vectors: Vectors) -> Any:
        if not self._uses_faiss:
            return vectors.astype(np.float32)
        import faiss

        shard: Any = faiss.IndexFlatIP(vectors.shape[1])
        shard.add(vectors)
        return shard if self._gpu is None else GpuIndex(shard, self._gpu)

    def _above(self, shard: Any, query: Vectors, floor: float) -> tuple[Positions, Vectors]:
        if not self._uses_faiss:
            values = shard @ query
            rows = np.flatnonzero(values > floor)
            return rows, values[rows]
        if self._gpu is None:
            _, values, rows = shard.range_search(query[None], floor)
            return rows, values
        # FAISS has no range search on a GPU.
        (values,), (rows,) = shard.search(query[None], shard.ntotal)
        kept = np.flatnonzero(values > floor)
        kept = kept[np.argsort(rows[kept])]
        return rows[kept], values[kept]


@cache
def _gpu_resources() -> Any:
    import faiss

    return faiss.StandardGpuResources()
