"""Feature maps on disk, by the hash of their photo. A table only grows, so every run and split can share it."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ovczsl.errors import OvczslError
from ovczsl.files import cache_root, write_atomically

_TYPE = np.dtype("<f2")


@dataclass(frozen=True)
class Rows:
    """Some rows of a memory-mapped table, read when they are asked for."""

    table: NDArray[Any]
    numbers: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, wanted: NDArray[np.int64]) -> NDArray[Any]:
        return self.table[self.numbers[wanted]]


class FeatureTable:
    """The index is written after the rows that it names, so a kill loses at most one batch."""

    def __init__(self, stem: Path) -> None:
        self._data, self._index = stem.with_suffix(".bin"), stem.with_suffix(".json")
        try:
            index = json.loads(self._index.read_bytes())
            self._shape, keys = tuple(index["shape"]), index["keys"]
            keys = keys[: self._data.stat().st_size // self._row_bytes]
        except (OSError, ValueError, KeyError, TypeError):
            self._shape, keys = (), []
        self._row_of: dict[str, int] = {key: number for number, key in enumerate(keys)}

    def __contains__(self, key: str) -> bool:
        return key in self._row_of

    def append(self, keys: list[str], rows: NDArray[Any]) -> None:
        self._shape = rows.shape[1:]
        with self._data.open("ab") as file:
            file.truncate(len(self._row_of) * self._row_bytes)
            file.write(rows.astype(_TYPE).tobytes())
        self._row_of |= {key: number for number, key in enumerate(keys, start=len(self._row_of))}
        write_atomically(self._index, json.dumps({"shape": self._shape, "keys": list(self._row_of)}))

    def rows(self, keys: list[str]) -> Rows:
        table = np.memmap(self._data, _TYPE, "r", shape=(len(self._row_of), *self._shape))
        return Rows(np.asarray(table), np.array([self._row_of[key] for key in keys]))

    @property
    def _row_bytes(self) -> int:
        return _TYPE.itemsize * math.prod(self._shape)


@contextmanager
def open_table(identity: object) -> Iterator[FeatureTable]:
    stem = cache_root() / "features" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(stem.with_suffix(".lock")):
            yield FeatureTable(stem)
    except OSError as error:
        raise OvczslError(f"Cannot cache features in {stem.parent}: {error}. Set OVCZSL_CACHE elsewhere.") from error
