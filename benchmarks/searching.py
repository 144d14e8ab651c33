"""Searching without a word, and for a photo in another colour.

python -m benchmarks.searching FOLDER [fruit] [negated] [changed]

FOLDER keeps a collection of each set. One that is missing is made. `benchmarks.search_match` can use the same folder.
"""

import atexit
import random
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import mkdtemp

import numpy as np

from benchmarks.common import Photo, labelled_photos, photos_of
from benchmarks.fit_measures import FITTING, HELD_OUT, Measure, training_photos
from ovczsl import Collection
from ovczsl.arrays import Vectors
from ovczsl.collection.asking import Search
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.store import is_collection
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.model.model import Model

FIRST = 10
CHANGES = 200


class Shop:
    """A set's collection, with the truth about each photo."""

    def __init__(self, folder: Path, name: str, model: Model, photos: list[Photo] | None = None) -> None:
        truth = {str(photo.path.resolve()): photo for photo in (photos_of(name) if photos is None else photos)}
        if not is_collection(folder / name):
            Collection.open(folder / name, model.name).update(list(truth))
        self.parts = CollectionParts(folder / name, model)
        with self.parts.store.reading() as database:
            ids, embeddings = read_embeddings(database)
        self.truth = {its_id: truth[str(Path(its_id).resolve())] for its_id in ids}
        self.vectors = dict(zip(self.truth.values(), embeddings.vectors, strict=True))
        self.counts = Counter((photo.attribute, photo.object) for photo in self.vectors)

    def found(self, search: Search) -> list[Photo]:
        return [self.truth[hit.id] for hit in self.parts.search(search)]

    def changes(self) -> list[tuple[Photo, str]]:
        """A photo, and another colour in which the set has its type ten times. The same draw each time."""
        common = sorted(pair for pair, count in self.counts.items() if count >= FIRST)
        photos = sorted(self.vectors, key=lambda photo: photo.path.name)
        every = [(one, colour) for one in photos for colour, kind in common if kind == one.object]
        every = [(photo, colour) for photo, colour in every if colour != photo.attribute]
        return random.Random(0).sample(every, min(CHANGES, len(every)))

    def share_changed(self, part: slice, by_sum: bool = False) -> float:
        """Of the first hits other than the photo itself, the share that has its type and the new colour."""
        shares = []
        for photo, colour in self.changes()[part]:
            vector: Vectors = self.vectors[photo] + (self.parts.model.embed_texts([colour])[0] if by_sum else 0)
            search = Search(like=partial(np.asarray, vector), attributes=() if by_sum else (colour,), top_k=FIRST + 1)
            hits = [hit for hit in self.found(search) if hit != photo][:FIRST]
            shares.append(mean((hit.attribute, hit.object) == (colour, photo.object) for hit in hits))
        return mean(shares or [0])


def changing_measures(model: Model, count: int) -> dict[str, Measure]:
    allowed = {Path(str(path)).resolve() for path, _ in training_photos("fashion")[:count]}
    folder = mkdtemp()
    atexit.register(shutil.rmtree, folder)
    photos = [photo for photo in labelled_photos("fashion") if photo.path.resolve() in allowed]
    return {"fashion": Shop(Path(folder), "fashion", model, photos).share_changed}


def fruit(folder: Path, model: Model) -> None:
    shop = Shop(folder, "fruit", model)
    for kind in sorted({kind for _, kind in shop.counts}):
        ways = {
            "alone": Search(kind, top_k=20),
            "without rotten": Search(kind, without=("rotten",), top_k=20),
            "as a pair with 'not rotten'": Search(attributes=("not rotten",), object=kind, top_k=20),
        }
        right = {way: [hit[1:] for hit in shop.found(search)].count(("fresh", kind)) for way, search in ways.items()}
        print(f"Fresh ones among the first 20 for {kind!r}: {right}")
        rotten = [hit[1:] for hit in shop.found(Search(kind, without=("fresh",), top_k=20))].count(("rotten", kind))
        print(f"  Rotten ones, without 'fresh': {rotten}")


def negated(folder: Path, model: Model) -> None:
    shop = Shop(folder, "fashion", model)
    kinds = Counter(photo.object for photo in shop.vectors)
    right = {}
    for (colour, kind), count in sorted(shop.counts.items()):
        if min(count, kinds[kind] - count) >= FIRST:
            hits = shop.found(Search(attributes=(f"not {colour}",), object=kind, top_k=FIRST))
            right[colour, kind] = mean(hit.object == kind and hit.attribute != colour for hit in hits)
    print(f"'not COLOUR' TYPE, {len(right)} queries on {len(shop.vectors):,} photos: {mean(right.values()):.1%} right")
    hits = shop.found(Search(attributes=("not black",), object="Shirts", top_k=FIRST))
    print(f"  'not black' Shirts: {sum(hit.object == 'Shirts' and hit.attribute != 'Black' for hit in hits)} right")


def changed(folder: Path, model: Model) -> None:
    shop = Shop(folder, "fashion", model)
    for title, part in [("fitted on", FITTING), ("held out", HELD_OUT)]:
        print(
            f"Another colour, {len(shop.changes()[part])} queries {title}, {len(shop.vectors):,} photos: "
            f"{shop.share_changed(part):.1%} right, and {shop.share_changed(part, by_sum=True):.1%} by the sum"
        )


if __name__ == "__main__":
    parts = {"fruit": fruit, "negated": negated, "changed": changed}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - parts.keys():
        sys.exit(__doc__)
    loaded = Model.load(DEFAULT_MODEL)
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]), loaded)
