"""The FAISS index of a large collection. It is derived from the stored vectors, and only proposes candidates."""

import math
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors
from ovczsl.collection.shelves import PHOTOS, read_blocks, vectors_numbered
from ovczsl.collection.store import Settings
from ovczsl.files import atomic_file
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.progress import log, track
from ovczsl.runtime.devices import Device
from ovczsl.runtime.vector_index import GpuIndex, faiss_device, may_load_faiss

# From this many vectors on, a collection has an index.
LEAST_VECTORS = 1_000_000
# A search scans about this many codes, and at least this share of them.
_CODES_SCANNED = 300_000
_LEAST_SHARE = 0.05
# It proposes at least this many, and twice as many as the hits wanted.
_CANDIDATES = 512
_MOST_LISTS_ON_GPU = 2048
_SAMPLES_PER_LIST = 64


class _Loaded(NamedTuple):
    codes: Any
    on_gpu: GpuIndex | None
    last: int
    source: object


class ApproximateIndex:
    """Vectors are sorted into lists by k-means, and coded in 2 bits a number. The file's name has its last number."""

    def __init__(self, folder: Path, device: Device) -> None:
        self._folder = folder
        self._device = device
        self._lock = threading.Lock()
        self._loaded: _Loaded | None = None

    def candidates(self, database: Database, settings: Settings, query: Vectors, top_k: int) -> tuple[Positions, int]:
        """The likeliest numbers, and the last number that the index knows."""
        import faiss

        with self._lock:
            if self._loaded is None or self._loaded.source != self._source(settings):
                self._loaded = self._load(database, settings)
            index, on_gpu, last, _ = self._loaded
        share = max(_CODES_SCANNED / index.ntotal, _LEAST_SHARE)
        reach = faiss.SearchParametersIVF()
        lists = math.ceil(index.nlist * min(share, 1))
        reach.nprobe = min(lists, _MOST_LISTS_ON_GPU) if on_gpu else lists
        numbers = (on_gpu or index).search(query[None], max(_CANDIDATES, 2 * top_k), params=reach)[1][0]
        return numbers[numbers >= 0], last

    def refresh(self, database: Database, settings: Settings) -> None:
        """After an update."""
        with self._lock:
            if has_index(database):
                self._loaded = self._load(database, settings, extend=True)

    def _load(self, database: Database, settings: Settings, extend: bool = False) -> _Loaded:
        import faiss

        self._loaded = None  # Two would not fit in memory.
        count = vector_count(database)
        gpu = faiss_device(self._device).gpu
        index, last = self._read(settings)
        # Codes of removed vectors stay in it, and lists that were made for far fewer vectors grow slow.
        if index is None or (extend and (index.ntotal > 1.25 * count or _list_count(count) > 2 * index.nlist)):
            log.info(f"Building the search index of {self._folder}")
            index = _trained(database, count, for_gpu=gpu is not None)
            last = 0
        if extend or not last:
            first = last
            for numbers, _, packed in track(read_blocks(database, PHOTOS, first), "Indexing", None, "block"):
                index.add_with_ids(packed.vectors(), numbers)
                last = int(numbers[-1])
            if last > first:
                self._write(settings, index, last)
        if gpu is not None and isinstance(index, faiss.IndexIVFPQ):
            return _Loaded(index, GpuIndex(index, gpu, half_tables=True), last, self._source(settings))
        return _Loaded(index, None, last, self._source(settings))

    def _files(self, settings: Settings) -> list[Path]:
        """This collection's own, the newest last."""
        return sorted(self._folder.glob(f"{settings.index_name}-{'[0-9]' * 12}.faiss"))

    def _source(self, settings: Settings) -> object:
        """It changes when the index in memory may no longer be the right one."""
        with suppress(IndexError, OSError):
            path = self._files(settings)[-1]
            return settings.identity, path, path.stat().st_mtime_ns
        return settings.edition

    def _read(self, settings: Settings) -> tuple[Any, int]:
        """A lost or damaged file counts as none. On Windows, FAISS itself opens only paths in ASCII."""
        import faiss

        with suppress(IndexError, OSError, RuntimeError, MemoryError):
            path = self._files(settings)[-1]
            with path.open("rb") as file:
                reader = faiss.PyCallbackIOReader(file.read)  # type: ignore[attr-defined]
                return faiss.read_index(reader), int(path.stem.rpartition("-")[2])
        return None, 0

    def _write(self, settings: Settings, index: Any, last: int) -> None:
        import faiss

        path = self._folder / f"{settings.index_name}-{last:012}.faiss"
        try:
            with atomic_file(path) as file:
                faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
            for other in set(self._files(settings)) - {path}:
                other.unlink(missing_ok=True)
        except (OSError, RuntimeError) as error:
            log.warning(f"Cannot keep the search index in {self._folder} ({error}), so it will be built again.")


def has_index(database: Database) -> bool:
    """Without one, a search scans every vector."""
    return may_load_faiss() and vector_count(database) >= LEAST_VECTORS


def vector_count(database: Database) -> int:
    return number_of(database, "SELECT count(*) FROM contents")


def _list_count(count: int) -> int:
    return max(math.isqrt(count) // 2, 1)


def _trained(database: Database, count: int, for_gpu: bool) -> Any:
    """A GPU lacks the 4-bit codes that a CPU scans fastest. Codes hold what is left after a list's centre."""
    import faiss

    lists = _list_count(count)
    query = "SELECT number FROM contents WHERE abs(random() % ?) < ?"
    sampled = np.array(database.execute(query, [count, max(lists * _SAMPLES_PER_LIST, 10_000)]).fetchall()).ravel()
    sample = np.concatenate([block.packed.vectors() for block in vectors_numbered(database, sampled)])
    width = sample.shape[1]
    codes = f"PQ{math.gcd(width, 96 if width % 96 == 0 else 64)}np" if for_gpu else f"PQ{width // 2}x4fsr"
    index: Any = faiss.index_factory(width, f"IVF{lists},{codes}", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = index.pq.cp.niter = 8
    index.train(sample)
    return index
