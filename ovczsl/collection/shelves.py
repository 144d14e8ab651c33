"""Stored vectors, read into memory once and then kept in step with the collection."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ovczsl.arrays import Flags, Positions, Scores
from ovczsl.collection.packing import Packed
from ovczsl.formats.sqlite import Database
from ovczsl.runtime.devices import thread_count

# Each gives a number, a weight for its score, and a vector.
PHOTOS = "SELECT number, 1, vector FROM vectors WHERE number > ? ORDER BY number"
_THINGS = "SELECT number, score, vector FROM things WHERE number > ? AND object = ? ORDER BY number"
_NUMBERED = "SELECT number, 1, vector FROM vectors WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number"
_ROWS_PER_BLOCK = 4096
_HELD_BYTES = 2**31


class Block(NamedTuple):
    numbers: Positions
    weights: Scores
    packed: Packed


def read_blocks(database: Database, query: str, *values: object) -> Iterator[Block]:
    cursor = database.execute(query, values)
    while rows := cursor.fetchmany(_ROWS_PER_BLOCK):
        numbers, weights, blobs = zip(*rows, strict=True)
        yield Block(np.array(numbers), np.array(weights, np.float32), Packed.of(blobs))


def vectors_numbered(database: Database, numbers: Positions) -> Iterator[Block]:
    return read_blocks(database, _NUMBERED, json.dumps(numbers.tolist()))


def thinned(blocks: Iterator[Block], is_wanted: Flags) -> Iterator[Block]:
    """A block that is mostly wanted stays whole, since a copy takes longer than to score the rest."""
    for block in blocks:
        rows = np.flatnonzero(is_wanted.take(block.numbers, mode="clip"))
        if 2 * len(rows) > len(block.numbers):
            yield block
        elif len(rows):
            yield Block(
                block.numbers[rows], block.weights[rows], Packed(block.packed.scales[rows], block.packed.levels[rows])
            )


def scores_of(blocks: Iterator[Block], score: Callable[[Packed], Scores]) -> tuple[Positions, Scores]:
    """The numbers, and their weighted scores. A few blocks at a time, since they may come straight from the disk."""
    numbers = [np.empty(0, np.int64)]
    scores = [np.empty(0, np.float32)]
    with ThreadPoolExecutor(thread_count() or os.cpu_count()) as threads:
        while turn := list(islice(blocks, 32)):
            numbers += [block.numbers for block in turn]
            scores += threads.map(lambda block: block.weights * score(block.packed), turn)
    return np.concatenate(numbers), np.concatenate(scores)


class Shelves:
    """A shelf for the photos, and one for each object's things or filter's photos. Those longest unused go first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: LRUCache[str | bytes | None, tuple[object, list[Block]]] = LRUCache(
            _HELD_BYTES, lambda shelf: _size_of(shelf[1])
        )

    def blocks(self, database: Database, thing: str | None, edition: str, after: int = 0) -> Iterator[Block]:
        """Those with numbers above `after`. What is too much to hold is read anew each time."""
        with self._lock:
            state, held = self._held.pop(thing, (None, []))
            # Within an edition, no row changes and new ones have higher numbers.
            held = [block for block in held if state == (edition, after) and len(block.numbers) == _ROWS_PER_BLOCK]
            last = int(held[-1].numbers[-1]) if held else after
            new = read_blocks(database, _THINGS, last, thing) if thing else read_blocks(database, PHOTOS, last)
            self._held[thing] = (edition, after), held
            for block in new:
                held = [*held, block]
                if _size_of(held) > _HELD_BYTES:
                    break
                # The cache measures a shelf only as it is put in.
                del self._held[thing]
                self._held[thing] = (edition, after), held
            return chain(held, new)

    def chosen(self, database: Database, is_wanted: Flags, edition: str) -> Iterator[Block]:
        """The photos' vectors whose numbers are flagged, without reading the others."""
        name = np.packbits(is_wanted).tobytes()
        with self._lock:
            state, held = self._held.get(name, (None, []))
        if state != edition:
            held = list(vectors_numbered(database, np.flatnonzero(is_wanted)))
            with self._lock:
                if len(name) <= _size_of(held) <= _HELD_BYTES:  # Or else the names would take the memory.
                    self._held[name] = edition, held
        return iter(held)


def _size_of(blocks: list[Block]) -> int:
    return sum(array.nbytes for numbers, weights, packed in blocks for array in (numbers, weights, *packed))
