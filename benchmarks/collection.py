"""The accuracy of searching a collection, and the time, memory and disk that large ones take.

python -m benchmarks.collection [street] [million] [five_million] [filtered]

The large collections hold real photos' vectors, mixed in twos and jittered. Five million need 12 GB of disk.
`filtered` keeps its collection in the folder OVCZSL_KEEP, if that is set, and uses it again.
"""

import json
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import ovczsl
from benchmarks.common import labelled_photos, run_parts, run_python, seconds_of, street_half, vectors_of, words_of
from ovczsl.arrays import Vectors, unit
from ovczsl.collection.approximate import ApproximateIndex
from ovczsl.collection.filters import Filter
from ovczsl.collection.packing import pack
from ovczsl.collection.queries import Query
from ovczsl.collection.search import Searcher
from ovczsl.collection.shelves import PHOTOS, read_blocks
from ovczsl.collection.store import Settings, Store, is_collection
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.model.model import Model
from ovczsl.runtime.devices import Device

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
    return mixed(vectors_of(Model.load(DEFAULT_MODEL).images, paths), count)


def mixed(real: Vectors, count: int) -> Iterator[Vectors]:
    random = np.random.default_rng(0)
    noise = JITTER / np.sqrt(2) * unit(random.standard_normal((BLOCK, real.shape[1]), np.float32))
    for _ in range(count // BLOCK):
        one, other = random.integers(len(real), size=(2, BLOCK))
        share = random.random((BLOCK, 1), np.float32)
        yield unit(share * real[one] + (1 - share) * real[other] + noise + noise[random.permutation(BLOCK)])


def fill(folder: Path, blocks: Iterator[Vectors]) -> None:
    """Photo number n has the id n."""
    if not is_collection(folder):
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


def some_texts() -> list[str]:
    pairs = {
        f"{photo.attribute} {photo.object}" for name, most in SETS.items() for photo in labelled_photos(name)[:most]
    }
    return sorted(pairs)[:: len(pairs) // 40]


def large(count: int, scratch: Path) -> None:
    texts = some_texts()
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


def add_columns(folder: Path, queries: Vectors) -> None:
    """`price` is drawn at random. `far` ranks photos by their distance from the texts, so it hides the best hits."""
    store = Store(folder / "collection")
    with store.writing() as database, database:
        products = np.hstack([queries @ block.packed.vectors().T for block in read_blocks(database, PHOTOS, 0)])
        count = products.shape[1]
        nearness = ((products - products.mean(axis=1)[:, None]) / products.std(axis=1)[:, None]).max(axis=0)
        columns = {
            "price": np.random.default_rng(0).permutation(count) * 100_000 // count,
            "far": (-nearness).argsort().argsort() * 100_000 // count,
        }
        rows = zip(range(1, count + 1), *(column.tolist() for column in columns.values()), strict=True)
        database.executemany(
            "UPDATE photos SET cells = json_object('price', '$' || ?2, 'far', '' || ?3) WHERE number = ?1", rows
        )
        replace(Settings.of(database), columns=[*columns]).write(database)
    np.savez(folder / "truth.npz", queries=queries, products=products, **columns)


def filtered(scratch: Path) -> None:
    """From the text's vector to the hits. A new filter differs from every earlier one, but its column was read."""
    folder = Path(os.environ.get("OVCZSL_KEEP", scratch))
    if not (folder / "truth.npz").exists():
        fill(folder / "collection", mixed_vectors(1_000_000))
        add_columns(folder, ovczsl.Recognizer.load().embed_texts(some_texts()))
    truth = dict(np.load(folder / "truth.npz"))
    store = Store(folder / "collection")
    searcher = Searcher(ApproximateIndex(store.folder, Device()))

    def run(text: int, column: str, least: int) -> tuple[float, float, float]:
        """Milliseconds of the clock and of the CPU, and the recall."""
        vector = truth["queries"][text]
        start, busy = time.perf_counter(), time.process_time()
        with store.reading() as database:
            where = Filter.checked({column: {"ge": least}} if least else None)
            query = Query(lambda packed: packed.products(vector), vector)
            hits = searcher.search(database, Settings.of(database), query, HITS, where)
        times = 1000 * (time.perf_counter() - start), 1000 * (time.process_time() - busy)
        passing = np.flatnonzero(truth[column] >= least)
        true = passing[np.argpartition(-truth["products"][text, passing], HITS)[:HITS]] + 1
        return *times, len(set(true.tolist()) & {int(hit.id) for hit in hits}) / HITS

    def said(runs: list[tuple[float, float, float]]) -> str:
        return "{:,.0f} ms (CPU {:,.0f})".format(*np.median(runs, axis=0))

    texts = range(len(truth["queries"]))
    print(f"{truth['products'].shape[1]:,} photos, {len(texts)} texts. Opening the index: {said([run(0, 'price', 0)])}")
    print(f"  no filter: {said([run(text, 'price', 0) for text in texts])}")
    for column in ("price", "far"):
        print(f"  the first filter on {column}: {said([run(0, column, 99_950)])}")
        for share in (0.001, 0.1, 0.3, 0.9):
            least = round(100_000 * (1 - share))
            new = [run(text, column, least - text) for text in reversed(range(5))]
            again = [run(text, column, least) for text in texts]
            recalls = [recall for *_, recall in again]
            print(
                f"  {share:.1%} pass: {said(again)}, with a new filter {said(new)}; "
                f"recall@{HITS} {np.mean(recalls):.3f}, at worst {min(recalls):.2f}"
            )


if __name__ == "__main__":
    sizes = {"million": partial(large, 1_000_000), "five_million": partial(large, 5_000_000)}
    run_parts({"street": street, **sizes, "filtered": filtered})
