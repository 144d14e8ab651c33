"""Keeping things that are slow to make, for threads that share them."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Pool(Generic[Key, Value]):
    """Builds each value once, however many threads ask, and never makes one key wait for another.

    The values longest unused go first, once there are more than `entries` or their sizes pass `size`.
    """

    def __init__(self, entries: int, size: float = math.inf, size_of: Callable[[Value], int] = lambda _: 0) -> None:
        self._entries, self._size, self._size_of = entries, size, size_of
        self._lock = threading.Lock()
        self._values: OrderedDict[Key, Future[Value]] = OrderedDict()

    def get(self, key: Key, build: Callable[[Key], Value]) -> Value:
        mine: Future[Value] = Future()
        with self._lock:
            entry = self._values.setdefault(key, mine)
            self._values.move_to_end(key)
        if entry is mine:
            try:
                mine.set_result(build(key))
            except BaseException as error:
                with self._lock:
                    del self._values[key]
                mine.set_exception(error)
                raise
            self._drop_oldest()
        return entry.result()

    def _drop_oldest(self) -> None:
        with self._lock:
            sizes = {key: self._size_of(entry.result()) for key, entry in self._values.items() if entry.done()}
            while len(sizes) > self._entries or (len(sizes) > 1 and sum(sizes.values()) > self._size):
                oldest = next(iter(sizes))
                del sizes[oldest], self._values[oldest]
