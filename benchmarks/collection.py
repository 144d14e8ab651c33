"""The accuracy of searching a collection, and the time, memory and disk that large ones take.

python benchmarks/collection.py [street] [hundred_thousand] [million] [five_million]

The large collections hold real photos' vectors, mixed in twos and jittered. Five million need 12 GB of disk.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import FIFTY_PAIRS, labelled_photos, print_machine, run_python, street_half

import ovczsl
from ovczsl.arrays import Vectors, unit
from ovczsl.collection.packing import pack
from ovczsl.collection.store import Store
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.files import sha256_of
from ovczsl.model.model import Model

BLOCK, JITTER, HITS = 20_000, 0.25, 20
SETS = {"chop": 448, "fruit": 100, "fashion": 250}
SEARCHES = """
import json, sys, time, ovczsl
photos, runs = ovczsl.Collection.open(sys.argv[1]), []
for text in json.loads(sys.argv[2]) * 2:
    start = time.perf_counter()
    hits = [hit.id for hit in photos.search(text, 20)]
    runs.append((time.perf_counter() - start, hits))
print(json.dumps(runs))
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def street(scratch: Path) -> None:
    first, second = street_half(second=False), street_half(second=True)
    words = {"attributes": sorted({row["attribute"] for row in first + second} - {""})}
    words["objects"] = sorted({row["object"] for row in first})
    photos = ovczsl.Collection.open(scratch / "street")
    photos.update(dict.fromkeys(row["image"] for row in first + second), vocabulary=words)
    for name, rows in [("second half", second), ("all", first + second)]:
        true, precisions = defaultdict(set), []
        for row in rows:
            true[row["attribute"], row["object"]].add(row["image"])
        for (colour, garment), wanted in list(true.items()):
            if colour and len(wanted) >= 3:
                ways = (
                    photos.search(top_k=1000, attribute=colour, object=garment),
                    photos.search(f"{colour} {garment}", 1000),
                )
                every = {row["image"] for row in rows}
                pools = every - true["", garment], every
                precisions.append([average_precision(hits, wanted, among) for among in pools for hits in ways])
        print(f"Street, {name}, {len(precisions)} queries: mAP by things and by text")
        print(
            "  {:.1%} and {:.1%} without the garments whose colour is not labelled".format(*np.mean(precisions, axis=0))
        )
        print("  {2:.1%} and {3:.1%} with those counted as wrong".format(*np.mean(precisions, axis=0)))


def average_precision(hits: list[ovczsl.Hit], wanted: set[str], among: set[str]) -> float:
    right = np.array([hit.id in wanted for hit in hits if hit.id in among], bool)
    return float((right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / len(wanted))


def mixed_vectors(count: int) -> Iterator[Vectors]:
    paths = [photo.path for name, most in SETS.items() for photo in labelled_photos(name)[:most]]
    real, random = (
        embed_photos(Model.load(DEFAULT_MODEL).images, [(p, sha256_of(p)) for p in paths]),
        np.random.default_rng(0),
    )
    noise = JITTER / np.sqrt(2) * unit(random.standard_normal((BLOCK, real.shape[1]), np.float32))
    for _ in range(count // BLOCK):
        (one, other), share = random.integers(len(real), size=(2, BLOCK)), random.random((BLOCK, 1), np.float32)
        yield unit(share * real[one] + (1 - share) * real[other] + noise + noise[random.permutation(BLOCK)])


def fill(scratch: Path, blocks: Iterator[Vectors], with_files: bool = False) -> Path:
    """Photo number n has the id n."""
    ovczsl.Collection.open(folder := scratch / "collection")
    (scratch / "photos").mkdir()
    with Store(folder).writing() as database:
        for number, vectors in enumerate(blocks):
            numbers, rows = range(number * BLOCK + 1, (number + 1) * BLOCK + 1), []
            for n in numbers:
                path, size, changed = f"{scratch}/photos/{n:07}.jpg", 0, 0
                if with_files:
                    Path(path).touch()
                    changed = Path(path).stat().st_mtime_ns
                rows.append((n, str(n), path.encode(), size, changed))
            with database:
                database.executemany("INSERT INTO photos VALUES (?1, ?2, NULL, ?3, ?4, ?5, NULL, ?1, 0, NULL)", rows)
                database.executemany(
                    "INSERT INTO contents VALUES (?, ?, 0, '')", ((n, n.to_bytes(16)) for n in numbers)
                )
                database.executemany("INSERT INTO vectors VALUES (?, ?)", zip(numbers, pack(vectors), strict=True))
    return folder


def print_disk(folder: Path, count: int) -> None:
    print(f"  {sum(file.stat().st_size for file in folder.iterdir()) / count:.0f} bytes of disk per vector")


def hundred_thousand(scratch: Path) -> None:
    folder, count = fill(scratch, mixed_vectors(100_000), with_files=True), 100_000
    photos, table = ovczsl.Collection.open(folder), scratch / "shop.csv"
    table.write_text("sku,image\n" + "".join(f"{n},photos/{n:07}.jpg\n" for n in range(1, count + 1)))
    for source, column in [(table, "sku"), (scratch / "photos", None)]:
        took = seconds(lambda source=source, column=column: print(photos.update(source, id_column=column)))
        print(f"An update of 100,000 unchanged photos from {source.name}: {took:.1f} s")
        print_disk(folder, count)

    files = [photo.path for photo in labelled_photos("fashion")[:60]]
    ovczsl.tag(files[:1], scratch / "warm.csv", FIFTY_PAIRS)
    few, more = (seconds(lambda n=n: ovczsl.tag(files[:n], scratch / f"{n}.csv", FIFTY_PAIRS)) for n in (10, 60))
    theirs, ours = 50 / (more - few), count / seconds(lambda: ovczsl.tag(folder, scratch / "stored.csv", FIFTY_PAIRS))
    print(f"Tagging: {ours:,.0f} photos/s against {theirs:.1f} from files, {ours / theirs:,.0f}x")

    words = [f"--{side}={','.join(names)}" for side, names in FIFTY_PAIRS.items()]
    commands = [("predict", files[0], *words), ("search", folder, "red dress")]
    runs = [[run_python("-m", "ovczsl", *command).seconds for command in commands] for _ in range(4)][1:]
    predict, search = np.median(runs, axis=0)
    print(f"A whole process: search {search:.2f} s, predict {predict:.2f} s, {search / predict:.2f}x")


def large(scratch: Path, count: int) -> None:
    pairs = {
        f"{photo.attribute} {photo.object}" for name, most in SETS.items() for photo in labelled_photos(name)[:most]
    }
    texts = sorted(pairs)[:: len(pairs) // 40]
    queries, products = ovczsl.Recognizer.load().embed_texts(texts), []

    def also_searched_exactly() -> Iterator[Vectors]:
        for vectors in mixed_vectors(count):
            products.append(queries @ vectors.T)
            yield vectors

    folder = fill(scratch, also_searched_exactly())
    true = [set(map(str, np.argpartition(-row, HITS)[:HITS] + 1)) for row in np.hstack(products)]
    building = seconds(lambda: ovczsl.Collection.open(folder).search(texts[0]))
    done = run_python("-c", SEARCHES, folder, json.dumps(texts))
    times, hits = zip(*json.loads(done.output)[len(texts) :], strict=True)
    recall = np.mean([len(wanted & set(found)) / HITS for wanted, found in zip(true, hits, strict=True)])
    print(f"{count:,} vectors, {len(texts)} texts: {1000 * statistics.median(times):.0f} ms, recall@20 {recall:.3f}")
    print(f"  peak {done.peak_megabytes:,.0f} MB; building the index took {building:.0f} s")
    print_disk(folder, count)


if __name__ == "__main__":
    print_machine()
    parts = {
        "street": street,
        "hundred_thousand": hundred_thousand,
        "million": lambda scratch: large(scratch, 1_000_000),
        "five_million": lambda scratch: large(scratch, 5_000_000),
    }
    for chosen in sys.argv[1:] or parts:
        with TemporaryDirectory() as temporary:
            parts[chosen](Path(temporary))
