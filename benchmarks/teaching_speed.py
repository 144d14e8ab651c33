"""How long a collection takes to store ten labels, learn again and choose the next ten photos.

python -m benchmarks.teaching_speed [ten_thousand] [million]

The vectors are those of `benchmarks.collection`, and each label is the model's own guess. A million need 2 GB of disk.
"""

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
    batch: list[ovczsl.ReviewItem] = []

    def label_and_choose() -> None:
        photos.label({item.id: item.guess for item in batch}, words)
        batch[:] = photos.to_review(count=BATCH)

    first, *times = (seconds_of(label_and_choose) for _ in range(ROUNDS + 1))
    print(f"{len(photos):,} photos, {len(words):,} pairs, {ROUNDS} rounds up to {len(photos.labels())} labels")
    print(f"  a round: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    print(f"  the first batch, which encodes any new words: {first:.2f} s")


if __name__ == "__main__":
    run_parts({"ten_thousand": partial(rounds, 10_000), "million": partial(rounds, 1_000_000)})
