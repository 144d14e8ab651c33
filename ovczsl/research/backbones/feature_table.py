"""Feature maps on disk, by the hash of their photo. A table only grows, so every run and split can share it."""

import hashlib
import json
import math
from dataclasses import dataclass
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
    """The index is written after the rows that it names. So a kill loses at most a batch, and readers need no lock."""

    def __init__(self, identity: object) -> None:
        stem = cache_root() / "features" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._data, self._index, self._lock = (stem.with_suffix(suffix) for suffix in (".bin", ".json", ".lock"))
        self._read_index()

    def __contains__(self, key: str) -> bool:
        return key in self._row_of

    def append(self, keys: list[str], rows: NDArray[Any]) -> None:
        try:
            self._data.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._lock):
                self._read_index()
                self._shape, is_new = rows.shape[1:], [key not in self for key in keys]
                with self._data.open("ab") as file:
                    file.truncate(len(self._row_of) * self._row_bytes)
                    file.write(rows[is_new].astype(_TYPE).tobytes())
                for key in keys:
                    self._row_of.setdefault(key, len(self._row_of))
                write_atomically(self._index, json.dumps({"shape": self._shape, "keys": list(self._row_of)}))
        except OSError as error:
            raise OvczslError(f"Cannot write {self._data}: {error}. Set OVCZSL_CACHE to another folder.") from error

    def rows(self, keys: list[str]) -> Rows:
        table = np.memmap(self._data, _TYPE, "r", shape=(len(self._row_of), *self._shape))
        return Rows(np.asarray(table), np.array([self._row_of[key] for key in keys]))

    def _read_index(self) -> None:
        try:
            index = json.loads(self._index.read_bytes())
            self._shape = tuple(index["shape"])
            keys = index["keys"][: self._data.stat().st_size // self._row_bytes]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            keys = []
        except OSError as error:  # Taking the table for empty would make the next write wipe it.
            raise OvczslError(
                f"Cannot read {self._index}: {error}. Try again, or set OVCZSL_CACHE elsewhere."
            ) from error
        self._row_of: dict[str, int] = {key: number for number, key in enumerate(keys)}

    @property
    def _row_bytes(self) -> int:
        return _TYPE.itemsize * math.prod(self._shape)
