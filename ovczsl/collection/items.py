"""The stored vectors of what is labelled."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors
from ovczsl.collection.instances import StoredThing, match_marks
from ovczsl.collection.labels import LabelledThings, StoredLabel
from ovczsl.collection.sample import unpacked
from ovczsl.collection.store import Settings
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.questions import WHOLE_PHOTO

_ITEM = """
SELECT content, digest, coalesce((SELECT vector FROM things WHERE things.number = ?2), vector)
FROM photos JOIN contents ON contents.number = content JOIN vectors ON vectors.number = content WHERE photos.number = ?1
"""


class Items(NamedTuple):
    """A row for each labelled photo or thing that has a vector. Copies of a photo have the same content and digest."""

    labels: list[StoredLabel]
    vectors: Vectors
    contents: Positions
    digests: list[str]

    @classmethod
    def read(cls, database: Database, labels: list[StoredLabel]) -> "Items":
        """A label that has no stored thing takes its photo's vector, or is left out if its box is only a part."""
        things = LabelledThings(database, labels)
        found = []
        contents = []
        digests = []
        blobs = []
        for label in labels:
            thing = things.of(label)
            if not thing and not match_marks([label.mark], [StoredThing(0, label.mark.object, 1, WHOLE_PHOTO)]):
                continue
            for content, digest, blob in database.execute(_ITEM, [label.photo, thing and thing.number]):
                found.append(label)
                contents.append(content)
                digests.append(digest.hex())
                blobs.append(blob)
        return cls(found, unpacked(blobs, Settings.of(database)), np.array(contents, np.int64), digests)

    @property
    def is_photo(self) -> Flags:
        return np.array([label.thing is None for label in self.labels], bool)


def cells_of(label: StoredLabel) -> dict[str, str]:
    """The words by column. A thing is named by its object, so that needs no label of its own."""
    return label.words if label.thing is None else {"object": label.thing} | label.words
