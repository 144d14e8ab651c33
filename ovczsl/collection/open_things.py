"""The stored things that a review may ask about."""

import json
from collections.abc import Iterable, Set
from typing import NamedTuple

from ovczsl.arrays import Vectors
from ovczsl.collection.instances import StoredThing, things_of
from ovczsl.collection.labels import LabelledThings
from ovczsl.collection.sample import unpacked
from ovczsl.collection.store import Settings
from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.formats.sqlite import Database

_VECTORS = "SELECT number, vector FROM things WHERE number IN (SELECT value FROM json_each(?))"


class OpenThings(NamedTuple):
    """A row for each sure thing that has no label."""

    photos: list[int]
    things: list[StoredThing]
    vectors: Vectors

    @classmethod
    def read(
        cls, database: Database, photos: Iterable[int], labelled: LabelledThings, objects: Set[str], count: int
    ) -> "OpenThings":
        """Those of these `objects`, from one photo after another until there are `count`."""
        found: list[tuple[int, StoredThing]] = []
        for photo in photos:
            taken = labelled.in_photo(photo).values()
            sure = (one for one in things_of(database, photo) if one.score >= DEFAULT_MIN_SCORE)
            found += [(photo, one) for one in sure if one.object in objects and one not in taken]
            if len(found) >= count:
                break
        things = [thing for _, thing in found]
        blobs = dict(database.execute(_VECTORS, [json.dumps([thing.number for thing in things])]))
        vectors = unpacked([blobs[thing.number] for thing in things], Settings.of(database))
        return cls([photo for photo, _ in found], things, vectors)
