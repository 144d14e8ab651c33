"""Keeping values that are slow to make, for threads that share them."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import LRUCache, cached

Value = TypeVar("Value")


def kept(build: Callable[..., Value], entries: int = 1, most_bytes: int | None = None) -> Callable[..., Value]:
    """Builds each value once, however many threads ask, and never makes other arguments wait for it.

    The values longest unused go first, once there are more than `entries` or their `size_in_bytes` pass `most_bytes`.
    """

    def places_taken(value: Any) -> float:
        # A value that is too large by itself takes all the room, so that it is still kept.
        return min(max(entries * value.size_in_bytes / most_bytes, 1), entries) if most_bytes else 1

    return cached(LRUCache(entries, places_taken), condition=threading.Condition())(build)
