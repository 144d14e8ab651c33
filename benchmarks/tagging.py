"""`ovczsl tag` against the bare image encoder and on Ray, and its memory at two sizes.

python -m benchmarks.tagging [throughput] [ray] [memory]
"""

import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ovczsl
from benchmarks.common import (
    FIFTY_PAIRS,
    FIFTY_PAIRS_AS_FLAGS,
    labelled_photos,
    run_parts,
    run_python,
    save_tiny_model,
    seconds_of,
)
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.model.model import Model
from tests.helpers import save_photo

PHOTOS = 512
TURN = 32


def tag_rate(paths: list[Path], out: Path, **settings: Any) -> float:
    """Photos per second after start-up, which is taken off by also timing a short job."""
    few = len(paths) // 8
    short = seconds_of(ovczsl.tag, paths[:few], out, FIFTY_PAIRS, overwrite=True, **settings)
    whole = seconds_of(ovczsl.tag, paths, out, FIFTY_PAIRS, overwrite=True, **settings)
    return (len(paths) - few) / (whole - short)


def photos_after_warming_up(scratch: Path) -> list[Path]:
    paths = [photo.path for photo in labelled_photos("fashion")[:PHOTOS]]
    ovczsl.tag(paths[:1], scratch / "warm.csv", FIFTY_PAIRS)
    return paths


def throughput(scratch: Path) -> None:
    """The two take turns, so that changing load hits both alike."""
    paths = photos_after_warming_up(scratch)
    encoder = Model.load(DEFAULT_MODEL).images
    bare_rates = []
    rates = []
    for start in range(0, 8 * TURN, TURN):
        pixels = [encoder.picture(path) for path in paths[start : start + TURN]]
        batches = [pixels[at : at + encoder.batch_size] for at in range(0, TURN, encoder.batch_size)]
        bare_rates.append(TURN / sum(seconds_of(encoder.embed, batch) for batch in batches))
        rates.append(tag_rate(paths[start : start + TURN], scratch / "tags.csv"))
    bare = statistics.harmonic_mean(bare_rates)
    ours = statistics.harmonic_mean(rates)
    print(f"One machine: {ours:.1f} photos/s against {bare:.1f} for the bare encoder, {ours / bare:.0%}")


def on_ray(scratch: Path) -> None:
    """Both sides tag the same photos with two one-thread processes, so the difference is Ray's own cost."""
    paths = photos_after_warming_up(scratch)
    rate = partial(tag_rate, precision=ovczsl.Recognizer.load().precision)
    plain = []
    clustered = []
    for _ in range(2):
        with patch.dict(os.environ, OVCZSL_THREADS="1"), ProcessPoolExecutor(2, get_context("spawn")) as processes:
            plain.append(sum(processes.map(rate, [paths[::2], paths[1::2]], [scratch / "a.csv", scratch / "b.csv"])))
        clustered.append(rate(paths, scratch / "ray.csv", engine="ray", workers=2))
    ours = statistics.mean(clustered)
    theirs = statistics.mean(plain)
    print(f"Ray, two workers: {ours:.1f} photos/s against {theirs:.1f} for two plain processes, {ours / theirs:.0%}")


def memory(scratch: Path) -> None:
    model = save_tiny_model(scratch)
    for count in (10, 1_000, 10_000):  # The first run fills the word cache.
        for number in range(count):
            save_photo(scratch / str(count) / f"{number}.png", number)
        for ending in ("csv", "parquet"):
            flags = [f"--model={model}", "--precision=fp32", f"--out={scratch}/{count}.{ending}"]
            peak = run_python("-m", "ovczsl", "tag", scratch / str(count), *flags, *FIFTY_PAIRS_AS_FLAGS).peak_megabytes
            print(f"{count:,} photos to {ending}: peak {peak:.0f} MB")


if __name__ == "__main__":
    run_parts({"throughput": throughput, "ray": on_ray, "memory": memory})
