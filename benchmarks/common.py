"""What the benchmark scripts share."""

import csv
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from ovczsl import Vocabulary
from ovczsl.arrays import Vectors
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.files import sha256_of
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.runtime.devices import cpu_description

Item = TypeVar("Item")

SAMPLED_PHOTOS = 2100
FIFTY_PAIRS = {
    "attributes": ["fresh", "rotten", "sliced", "whole", "peeled"],
    "objects": ["apple", "banana", "orange", "pear", "lemon", "mango", "tomato", "potato", "onion", "carrot"],
}
FIFTY_PAIRS_AS_FLAGS = [f"--{side}={','.join(words)}" for side, words in FIFTY_PAIRS.items()]


class Photo(NamedTuple):
    path: Path
    attribute: str
    object: str


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def data_folder(name: str) -> Path:
    if "OVCZSL_TEST_DATA" not in os.environ:
        sys.exit("Set OVCZSL_TEST_DATA to the folder that holds the data sets (see docs/results.md).")
    return Path(os.environ["OVCZSL_TEST_DATA"], name)


def labelled_photos(name: str) -> list[Photo]:
    folder = data_folder(name)
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        return [Photo(folder / row["image"], row["attribute"], row["object"]) for row in csv.DictReader(file)]


def every_set() -> dict[str, list[Photo]]:
    """A `street` photo comes with one of its garments."""
    sets = {name: labelled_photos(name) for name in ("fruit", "chop", "fashion", "street")}
    sets["ut-zappos"] = [
        Photo(photo.path, *photo.pair) for photo in load_dataset(data_folder("ut-zappos")).photos_of("val")
    ]
    return {name: list({photo.path: photo for photo in photos}.values()) for name, photos in sets.items()}


def photos_of_every_set(count: int) -> dict[str, list[Photo]]:
    """The same draw each time."""
    return {name: random.Random(0).sample(photos, count) for name, photos in every_set().items()}


def street_half(second: bool) -> list[dict[str, str]]:
    """The rows of half of the photos, with whole paths. Settings are chosen on the first half."""
    with (data_folder("street") / "labels.csv").open(encoding="utf-8") as file:
        rows = [row | {"image": str(data_folder("street") / row["image"])} for row in csv.DictReader(file)]
    photos = list(dict.fromkeys(row["image"] for row in rows))
    first = set(photos[: len(photos) // 2])
    return [row for row in rows if (row["image"] in first) != second]


def words_of(rows: list[dict[str, str]]) -> Vocabulary:
    return Vocabulary(sorted({row["attribute"] for row in rows} - {""}), sorted({row["object"] for row in rows}))


def vectors_of(encoder: ImageEncoder, paths: Iterable[Path]) -> Vectors:
    """They are cached, so this is not for timing."""
    return embed_photos(encoder, [(path, sha256_of(path)) for path in paths]).vectors


def photos_of(name: str) -> list[Photo]:
    """A small set whole, or else the same sample each time."""
    if name == "zappos":
        photos = [Photo(photo.path, *photo.pair) for photo in load_dataset(data_folder("ut-zappos")).photos_of("train")]
    else:
        photos = labelled_photos(name)
    if len(photos) > SAMPLED_PHOTOS:
        # The order of `fit_finders.all_photos`, so that both searching benchmarks index the same sample.
        photos.sort()
        random.Random(0).shuffle(photos)
    return photos[:SAMPLED_PHOTOS]


def write_table(path: Path, rows: list[dict[str, Any]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def save_tiny_model(scratch: Path) -> Path:
    """The tests' model, beside which the memory of everything else shows."""
    from ovczsl.export import export_pretrained
    from tests.tiny import save_checkpoint

    export_pretrained(str(save_checkpoint("siglip", scratch / "checkpoint")), scratch / "tiny")
    return scratch / "tiny"


def print_machine() -> None:
    print(f"{cpu_description()}, {os.cpu_count()} cores")


def run_parts(parts: Mapping[str, Callable[[Path], object]]) -> None:
    """Those that the command line names, or else all. Each gets a scratch folder."""
    names = sys.argv[1:] or list(parts)
    if set(names) - parts.keys():
        sys.exit(f"The parts are {', '.join(parts)}.")
    print_machine()
    for name in names:
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


def mean_and_deviation(runs: list[dict[str, float]]) -> str:
    columns = {name: [float(run[name]) for run in runs] for name in runs[0]}
    return " | ".join(
        f"{name} {statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(runs) > 1 else "")
        for name, values in columns.items()
    )


def seconds_of(work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def median_seconds(rivals: Mapping[str, Callable[[Item], object]], items: Iterable[Item]) -> dict[str, float]:
    """The first item only warms up."""
    return {name: statistics.median(times[1:]) for name, times in seconds_in_turn(rivals, items).items()}


def seconds_in_turn(rivals: Mapping[str, Callable[[Item], object]], items: Iterable[Item]) -> dict[str, list[float]]:
    """The rivals take turns on each item, so that changing load hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for item in items:
        for name, work in rivals.items():
            time.sleep(0.05)  # Lets the previous rival's threads stop spinning.
            seconds[name].append(seconds_of(work, item))
    return seconds


# Linux counts a parent's memory towards its child's peak, so a small process in between starts the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - start, peak)
"""


def run_python(*arguments: str | Path) -> Finished:
    """Time a whole Python process and take its peak resident memory."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, figures = done.stdout.strip().rpartition("\n")
    seconds, megabytes = map(float, figures.split())
    return Finished(seconds, megabytes, output)
