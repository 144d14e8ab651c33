"""How long a collection takes to store ten labels, learn again and choose the next ten photos.

python -m benchmarks.teaching_speed [ten_thousand] [million]

The vectors are those of `benchmarks.collection`, and the labels are drawn at random: a model that agreed with them
would have nothing to learn. A million need 2 GB of disk.
"""

import random
import statistics
from functools import partial
from pathlib import Path

import ovczsl
from benchmarks.collection import BLOCK, SETS, fill, mixed_vectors
from benchmarks.common import labelled_photos, run_parts, seconds_of

BATCH = 10
ROUNDS = 20


def rounds(count: int, scratch: Path) -> None:
    fill(scratch / "collection", (vectors[:count] for vectors in mixed_vectors(max(count, BLOCK))))
    real = [photo for name, most in SETS.items() for photo in labelled_photos(name)[:most]]
    words = ovczsl.Vocabulary(sorted({photo.attribute for photo in real}), sorted({photo.object for photo in real}))
    photos = ovczsl.Collection.open(scratch / "collection")
    draw = random.Random(0)
    batch: list[ovczsl.ReviewItem] = []

    def label_and_choose() -> None:
        drawn = [draw.choice(real) for _ in batch]
        labels = [{"attribute": photo.attribute, "object": photo.object} for photo in drawn]
        photos.label({item.id: label for item, label in zip(batch, labels, strict=True)}, words)
        batch[:] = photos.to_review(count=BATCH)

    first, *times = (seconds_of(label_and_choose) for _ in range(ROUNDS + 1))
    print(f"{len(photos):,} photos, {len(words):,} pairs, {ROUNDS} rounds up to {len(photos.labels())} labels")
    print(f"  a round: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    print(f"  the first batch, which encodes any new words: {first:.2f} s")


if __name__ == "__main__":
    run_parts({"ten_thousand": partial(rounds, 10_000), "million": partial(rounds, 1_000_000)})
