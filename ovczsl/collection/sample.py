"""A sample of a collection's photos that is the same in every run, and costs the same at any size."""

import json
import math
import threading
from collections.abc import Iterator, Set
from itertools import islice
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.collection.packing import Packed
from ovczsl.collection.store import CAN_BE_FOUND, Settings, listing_edition
from ovczsl.formats.sqlite import Database, number_of

_PHOTOS_AT = f"""
SELECT number, content FROM json_each(?) AS wanted CROSS JOIN photos ON place = wanted.value
WHERE {CAN_BE_FOUND} ORDER BY wanted.key
"""
_VECTORS = "SELECT number, vector FROM vectors WHERE number IN (SELECT value FROM json_each(?))"
USUAL_PHOTOS = 256
_PLACES_AT_ONCE = 1024
_GOLDEN_SHARE = (math.sqrt(5) - 1) / 2


class Drawn(NamedTuple):
    """The photos' numbers, and a row for each."""

    photos: list[int]
    vectors: Vectors


class Sample:
    """It keeps the vectors of its last draw, since the next one is nearly the same. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._edition = ""
        self._held: dict[int, bytes] = {}

    def draw(self, database: Database, count: int, left_out: Set[int]) -> Drawn:
        """Up to `count` photos that can be found, each of another content, and none of the contents `left_out`."""
        photo_of = {content: photo for photo, content in islice(distinct_photos(database, left_out), count)}
        settings = Settings.of(database)
        with self._lock:
            known = self._held if self._edition == settings.edition else {}
            new = [content for content in photo_of if content not in known]
            known = known | dict(database.execute(_VECTORS, [json.dumps(new)]))
            self._held = {content: known[content] for content in photo_of}
            self._edition = settings.edition
        return Drawn(list(photo_of.values()), unpacked([known[content] for content in photo_of], settings))


class UsualPhotos:
    """What a search compares a photo with. It is drawn again only after an update. Threads may share it."""

    def __init__(self) -> None:
        self._held: tuple[object, Vectors] | None = None

    def of(self, database: Database) -> Vectors:
        """Of the photos that can be found, so an unfinished update changes nothing."""
        state, held = (Settings.of(database).edition, listing_edition(database)), self._held
        if held is None or held[0] != state:
            self._held = held = state, Sample().draw(database, USUAL_PHOTOS, frozenset()).vectors
        return held[1]


def unpacked(blobs: list[bytes], settings: Settings) -> Vectors:
    return Packed.of(blobs).vectors() if blobs else np.empty((0, len(settings.encoder["probe"])), np.float32)


def distinct_photos(database: Database, left_out: Set[int]) -> Iterator[tuple[int, int]]:
    """A photo of each content but those `left_out`, with that content. Any first part of them is a fair sample."""
    met = set(left_out)
    for photo, content in _spread_photos(database):
        if content not in met:
            met.add(content)
            yield photo, content


def _spread_photos(database: Database) -> Iterator[tuple[int, int]]:
    """Every photo once. Steps of the golden ratio spread any first part of them evenly over the source."""
    size = number_of(database, "SELECT coalesce(max(place), 0) FROM photos") + 1
    step = round(size * _GOLDEN_SHARE)
    while math.gcd(step, size) != 1:
        step += 1
    for start in range(0, size, _PLACES_AT_ONCE):
        places = [turn * step % size for turn in range(start, min(start + _PLACES_AT_ONCE, size))]
        yield from database.execute(_PHOTOS_AT, [json.dumps(places)]).fetchall()
