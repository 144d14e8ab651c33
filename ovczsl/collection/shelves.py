"""Stored vectors, read into memory once and then kept in step with the collection."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Scores
from ovczsl.collection.packing import Packed
from ovczsl.collection.store import Database
from ovczsl.runtime.devices import thread_count

# Each gives a number, a weight for its score, and a vector.
PHOTOS = "SELECT number, 1, vector FROM vectors WHERE number > ? ORDER BY number"
THINGS = "SELECT number, score, vector FROM things WHERE number > ? AND object = ? ORDER BY number"
_ROWS_PER_BLOCK, _MOST_HELD = 4096, 1_000_000


class Block(NamedTuple):
    numbers: Positions
    weights: Scores
    packed: Packed


def read_blocks(database: Database, query: str, *values: object) -> Iterator[Block]:
    cursor = database.execute(query, values)
    while rows := cursor.fetchmany(_ROWS_PER_BLOCK):
        numbers, weights, blobs = zip(*rows, strict=True)
        yield Block(np.array(numbers), np.array(weights, np.float32), Packed.of(blobs))


def scores_of(blocks: Iterable[Block], score: Callable[[Packed], Scores]) -> tuple[Positions, Scores]:
    """The numbers, and their weighted scores. A few blocks at a time, since they may come straight from the disk."""
    numbers, scores, waiting = [np.empty(0, np.int64)], [np.empty(0, np.float32)], iter(blocks)
    with ThreadPoolExecutor(thread_count() or os.cpu_count()) as threads:
        while turn := list(islice(waiting, 32)):
            numbers += [block.numbers for block in turn]
            scores += threads.map(lambda block: block.weights * score(block.packed), turn)
    return np.concatenate(numbers), np.concatenate(scores)


class Shelf:
    """The rows of one query. New rows only ever have higher numbers, so only a removal means reading all again."""

    def __init__(self, query: str, *values: object) -> None:
        self._query, self._values, self._lock = query, values, threading.Lock()
        self._state: object = None
        self._blocks: list[Block] = []

    @property
    def size_in_bytes(self) -> int:
        return sum(block.packed.levels.nbytes for block in self._blocks)

    def blocks(self, database: Database, removals: int, after: int = 0) -> Iterator[Block]:
        """Those with numbers above `after`. What is too much to hold is read anew each time."""
        with self._lock:
            if self._state != (removals, after):
                self._state, self._blocks = (removals, after), []
            if self._blocks and len(self._blocks[-1].numbers) < _ROWS_PER_BLOCK:
                self._blocks.pop()
            last = int(self._blocks[-1].numbers[-1]) if self._blocks else after
            new = read_blocks(database, self._query, last, *self._values)
            self._blocks += islice(new, -(-_MOST_HELD // _ROWS_PER_BLOCK) - len(self._blocks))
            return chain(list(self._blocks), new)
