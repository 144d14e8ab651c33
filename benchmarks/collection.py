"""The accuracy of searching a collection, and the time, memory and disk that large ones take.

python -m benchmarks.collection [street] [million] [five_million]

The large collections hold real photos' vectors, mixed in twos and jittered. Five million need 12 GB of disk.
"""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ovczsl
from benchmarks.common import labelled_photos, run_parts, run_python, seconds_of, street_half, vectors_of, words_of
from ovczsl.arrays import Vectors, unit
from ovczsl.collection.packing import pack
from ovczsl.collection.store import Store
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.model.model import Model

BLOCK = 20_000
JITTER = 0.25
HITS = 20
SETS = {"chop": 448, "fruit": 100, "fashion": 250}
SEARCHES = """
import json, sys, time, ovczsl
photos = ovczsl.Collection.open(sys.argv[1])
runs = []
for text in json.loads(sys.argv[2]) * 2:
    start = time.perf_counter()
    hits = [hit.id for hit in photos.search(text, 20)]
    runs.append((time.perf_counter() - start, hits))
print(json.dumps(runs))
"""


def street(scratch: Path) -> None:
    rows = street_half(second=False) + street_half(second=True)
    every = {row["image"] for row in rows}
    photos = ovczsl.Collection.open(scratch / "street")
    photos.update(sorted(every), vocabulary=words_of(rows))
    true = defaultdict(set)
    for row in rows:
        true[row["attribute"], row["object"]].add(row["image"])
    precisions = []
    for (colour, garment), wanted in list(true.items()):
        if colour and len(wanted) >= 3:
            ways = [
                photos.search(top_k=1000, attribute=colour, object=garment),
                photos.search(f"a photo of {colour} {garment}", 1000),
            ]
            pools = [every - true["", garment], every]
            precisions.append([average_precision(hits, wanted, among) for among in pools for hits in ways])
    means = np.mean(precisions, axis=0)
    print(f"Street, {len(precisions)} queries: mAP by things and by text")
    print(f"  {means[0]:.1%} and {means[1]:.1%} without the garments whose colour is not labelled")
    print(f"  {means[2]:.1%} and {means[3]:.1%} with those counted as wrong")


def average_precision(hits: list[ovczsl.Hit], wanted: set[str], among: set[str]) -> float:
    right = np.array([hit.id in wanted for hit in hits if hit.id in among], bool)
    return float((right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / len(wanted))


def mixed_vectors(count: int) -> Iterator[Vectors]:
    paths = [photo.path for name, most in SETS.items() for photo in labelled_photos(name)[:most]]
    real = vectors_of(Model.load(DEFAULT_MODEL), paths)
    random = np.random.default_rng(0)
    noise = JITTER / np.sqrt(2) * unit(random.standard_normal((BLOCK, real.shape[1]), np.float32))
    for _ in range(count // BLOCK):
        one, other = random.integers(len(real), size=(2, BLOCK))
        share = random.random((BLOCK, 1), np.float32)
        yield unit(share * real[one] + (1 - share) * real[other] + noise + noise[random.permutation(BLOCK)])


def fill(folder: Path, blocks: Iterator[Vectors]) -> None:
    """Photo number n has the id n."""
    ovczsl.Collection.open(folder)
    with Store(folder).writing() as database:
        for block, vectors in enumerate(blocks):
            numbers = range(block * BLOCK + 1, block * BLOCK + len(vectors) + 1)
            photos = [(n, str(n), f"{folder.parent}/photos/{n:07}.jpg".encode()) for n in numbers]
            with database:
                database.executemany("INSERT INTO photos VALUES (?1, ?1, ?2, NULL, ?3, NULL, NULL, ?1, NULL)", photos)
                database.executemany(
                    "INSERT INTO contents VALUES (?, ?, 0, '', NULL)", [(n, n.to_bytes(16)) for n in numbers]
                )
                database.executemany("INSERT INTO vectors VALUES (?, ?)", zip(numbers, pack(vectors), strict=True))


def large(count: int, scratch: Path) -> None:
    pairs = {
        f"{photo.attribute} {photo.object}" for name, most in SETS.items() for photo in labelled_photos(name)[:most]
    }
    texts = sorted(pairs)[:: len(pairs) // 40]
    queries = ovczsl.Recognizer.load().embed_texts(texts)
    products = []

    def also_searched_exactly() -> Iterator[Vectors]:
        for vectors in mixed_vectors(count):
            products.append(queries @ vectors.T)
            yield vectors

    folder = scratch / "collection"
    fill(folder, also_searched_exactly())
    true = [set(map(str, np.argpartition(-row, HITS)[:HITS] + 1)) for row in np.hstack(products)]
    building = seconds_of(lambda: ovczsl.Collection.open(folder).search(texts[0]))
    done = run_python("-c", SEARCHES, folder, json.dumps(texts))
    times, hits = zip(*json.loads(done.output)[len(texts) :], strict=True)
    recall = np.mean([len(wanted & set(found)) / HITS for wanted, found in zip(true, hits, strict=True)])
    print(f"{count:,} vectors, {len(texts)} texts: {1000 * statistics.median(times):.0f} ms, recall@20 {recall:.3f}")
    print(f"  peak {done.peak_megabytes:,.0f} MB; building the index took {building:.0f} s")
    print(f"  {sum(file.stat().st_size for file in folder.iterdir()) / count:.0f} bytes of disk per vector")


if __name__ == "__main__":
    run_parts({"street": street, "million": partial(large, 1_000_000), "five_million": partial(large, 5_000_000)})
