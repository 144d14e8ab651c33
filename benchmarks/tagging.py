"""`ovczsl tag` against the bare image encoder and on Ray, and its memory at two sizes.

python benchmarks/tagging.py [throughput] [ray] [memory]
"""

import os
import statistics
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from common import FIFTY_PAIRS, labelled_photos, print_machine, run_python

import ovczsl
from ovczsl.collection.tagging.journal import Journal
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export import export_pretrained
from ovczsl.model.model import Model

sys.path.append(str(Path(__file__).parents[1]))
from tests.helpers import save_photo
from tests.tiny import save_checkpoint

PHOTOS, TURN = 256, 32


def tag_rate(paths: Iterable[Path], out: Path, **settings: object) -> tuple[float, float]:
    """Photos per second after start-up, and the seconds before the first row."""
    times, record, start = [], Journal.record, time.perf_counter()

    def timed(journal: Journal, path: str, tags: str) -> None:
        record(journal, path, tags)
        times.append(time.perf_counter())

    with patch.object(Journal, "record", timed):
        ovczsl.tag(paths, out, FIFTY_PAIRS, **settings)
    # Ray's rows come in blocks, so the clock starts at a block's end, when every worker is under way.
    first = len(times) // 8
    return (len(times) - first) / (times[-1] - times[first - 1]), times[0] - start


def throughput(scratch: Path) -> None:
    paths, encoder = [photo.path for photo in labelled_photos("fashion")[:PHOTOS]], Model.load(DEFAULT_MODEL).images
    pixels = [encoder.pixels(path) for path in paths]

    def encoder_rate(start_at: int) -> float:
        start = time.perf_counter()
        for at in range(start_at, start_at + TURN, encoder.batch_size):
            encoder.embed(pixels[at : at + encoder.batch_size])
        return TURN / (time.perf_counter() - start)

    # They take turns, so that changing load hits both alike.
    turns = [
        (encoder_rate(at), tag_rate(paths[at : at + TURN], scratch / f"{at}.csv")[0]) for at in range(0, 8 * TURN, TURN)
    ]
    bare, local = (statistics.harmonic_mean(rates) for rates in zip(*turns, strict=True))
    print(f"One machine: {local:.1f} photos/s against {bare:.1f} for the bare encoder, {local / bare:.0%}")


def on_ray(scratch: Path) -> None:
    """Both sides tag the same photos with two one-thread processes, so the difference is Ray's own cost."""
    paths = [photo.path for photo in labelled_photos("fashion")[:PHOTOS]]
    Model.load(DEFAULT_MODEL).scorer.index(ovczsl.Vocabulary.load(FIFTY_PAIRS))
    rate = partial(tag_rate, precision=Model.load(DEFAULT_MODEL).precision)
    plain, clustered = [], []
    for turn in range(2):
        with patch.dict(os.environ, OVCZSL_THREADS="1"), ProcessPoolExecutor(2, get_context("spawn")) as processes:
            halves = processes.map(rate, [paths[::2], paths[1::2]], [scratch / f"{turn}{half}.csv" for half in "ab"])
            plain.append(sum(photos_per_second for photos_per_second, _ in halves))
        clustered.append(rate(paths, scratch / f"{turn}.csv", engine="ray", workers=2))
    (ours, start_up), theirs = np.mean(clustered, axis=0), np.mean(plain)
    print(f"Ray, two workers: {ours:.1f} photos/s against {theirs:.1f} for two plain processes, {ours / theirs:.0%}")
    print(f"  after {start_up:.0f} s of start-up")


def memory(scratch: Path) -> None:
    export_pretrained(str(save_checkpoint("siglip", scratch / "checkpoint")), scratch / "tiny")
    words = [f"--{side}={','.join(names)}" for side, names in FIFTY_PAIRS.items()]
    for count in (10, 1_000, 10_000):  # The first run fills the word cache.
        for number in range(count):
            save_photo(scratch / str(count) / f"{number}.png", number)
        for ending in ("csv", "parquet"):
            flags = ["--model", scratch / "tiny", "--precision=fp32", "--out", scratch / f"{count}.{ending}", *words]
            peak = run_python("-m", "ovczsl", "tag", scratch / str(count), *flags).peak_megabytes
            print(f"{count:,} photos to {ending}: peak {peak:.0f} MB")


if __name__ == "__main__":
    print_machine()
    for part in sys.argv[1:] or ["throughput", "ray", "memory"]:
        with TemporaryDirectory() as folder:
            {"throughput": throughput, "ray": on_ray, "memory": memory}[part](Path(folder))
