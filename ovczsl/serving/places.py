"""The places of the queue: who gets one, and how long the others should wait."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ovczsl.serving.refusals import Refusal

# OpenAI's client gives up when it is told to wait for over two minutes.
_MAX_RETRY_SECONDS = 60
_WEIGHT_OF_NEWEST = 0.25


@dataclass(eq=False)
class Place:
    """`size` is the request's work, counted in photos."""

    route: str
    since: float
    size: int = 1
    was_answered: bool = False


class Places:
    """A request takes one place whatever its size, so a batch gets in as easily as a single photo does.

    Batches stay longer, so they may take only half of the places. Only the event loop uses this, so it needs no lock.
    """

    def __init__(self, count: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._count = count
        self._clock = clock
        self._taken: set[Place] = set()
        self._seconds_per_photo: dict[str, float] = {}

    @contextmanager
    def take(self, route: str) -> Iterator[Place]:
        if len(self._taken) >= self._count:
            raise self._refusal(f"The queue of {self._count} is full.", self._taken)
        place = Place(route, self._clock())
        self._taken.add(place)
        try:
            yield place
        finally:
            self._taken.remove(place)
            if place.was_answered:
                self._learn_pace(place)

    def set_size(self, place: Place, size: int) -> None:
        """The size is known only once the body is read."""
        batches = [other for other in self._taken if other.size > 1]
        limit = max(self._count // 2, 1)
        if size > 1 and len(batches) >= limit:
            raise self._refusal(f"The queue already has its limit of {limit} batches.", batches)
        place.size = size

    def _learn_pace(self, place: Place) -> None:
        newest = (self._clock() - place.since) / place.size
        usual = self._seconds_per_photo.get(place.route, newest)
        self._seconds_per_photo[place.route] = usual + _WEIGHT_OF_NEWEST * (newest - usual)

    def _seconds_left(self, place: Place) -> float:
        """A request that is overdue, or the first of its route, is expected to run over by as much again."""
        expected = self._seconds_per_photo.get(place.route, 0) * place.size
        return abs(place.since + expected - self._clock())

    def _refusal(self, problem: str, in_the_way: Collection[Place]) -> Refusal:
        soonest = min(map(self._seconds_left, in_the_way))
        seconds = min(max(math.ceil(soonest), 1), _MAX_RETRY_SECONDS)
        return Refusal(429, "overloaded", f"{problem} Try again in {seconds} s.", {"Retry-After": str(seconds)})
