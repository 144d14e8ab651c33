"""Photos a second on a GPU, beside transformers' model in fp16. After the export, it takes under a minute.

python -m benchmarks.gpu --photos DIR [--model NAME_OR_CHECKPOINT] [--device cpu]
"""

import argparse
import gc
import multiprocessing
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from torch.nn.functional import normalize
from torch.utils.data import DataLoader

from benchmarks.common import FIFTY_PAIRS, print_machine, seconds_of
from ovczsl import Recognizer
from ovczsl.arrays import cosines
from ovczsl.cores import usable_cores
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export import export_pretrained
from ovczsl.export.download import find_checkpoint
from ovczsl.export.loading import load_pretrained
from ovczsl.formats.folder.manifest import MODEL_FAMILIES
from ovczsl.formats.folder.names import is_hub_name
from ovczsl.inputs.images.batches import decoded_batches
from ovczsl.inputs.images.decoder import load_pixels
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.devices import gpu_description
from ovczsl.runtime.streams import CUDA_BATCHES

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".heic"}
_BATCH = CUDA_BATCHES[-1]
_JOB_SECONDS = 4
# Of one batch for each core.
_MOST_ROUNDS = 16
_RUNS = 15


class TorchPixels(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, paths: list[Path], checkpoint: Path, dtype: torch.dtype) -> None:
        self._paths = paths
        self._dtype = dtype
        self._processor: Any = transformers.AutoImageProcessor.from_pretrained(checkpoint)

    def __getitem__(self, number: int) -> torch.Tensor:
        photo = ImageOps.exif_transpose(Image.open(self._paths[number % len(self._paths)])).convert("RGB")
        pixels: torch.Tensor = self._processor(images=photo, return_tensors="pt")["pixel_values"][0]
        return pixels.to(self._dtype)


class Rivals:
    """Each side is loaded by the first part that needs it."""

    def __init__(self, name: str, paths: list[Path], device: str, scratch: Path) -> None:
        self.paths = paths
        self.device = device
        self.on_gpu = device != "cpu"
        self.dtype = torch.float16 if self.on_gpu else torch.float32
        self.checkpoint = find_checkpoint(name, MODEL_FAMILIES)
        self.folder = name if is_hub_name(name) else scratch / "model"
        if not is_hub_name(name):
            export_pretrained(name, scratch / "model", ["fp16"])
        self.pixels = TorchPixels(paths, self.checkpoint, self.dtype)

    @cached_property
    def ours(self) -> Model:
        return Model.load(self.folder, LoadOptions(self.device, "fp16" if self.on_gpu else "fp32"))

    @cached_property
    def theirs(self) -> Any:
        return load_pretrained(self.checkpoint).to(self.device, self.dtype)

    @torch.inference_mode()
    def torch_vectors(self, pixels: torch.Tensor) -> torch.Tensor:
        """They stay on the device, so the next batch need not wait for them."""
        outputs = self.theirs.get_image_features(pixel_values=pixels.to(self.device, non_blocking=True))
        return normalize(outputs.pooler_output.float())

    def some(self, count: int) -> list[Path]:
        return list(islice(cycle(self.paths), count))

    @cached_property
    def job_size(self) -> int:
        """The same number of batches for each of torch's workers, and enough to keep them busy for some seconds."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        a_photo = statistics.median(seconds_of(self.pixels.__getitem__, number) for number in range(5))
        torch.set_num_threads(threads)
        return min(max(round(_JOB_SECONDS / a_photo / _BATCH), 1), _MOST_ROUNDS) * _BATCH * usable_cores()


def encoders_alone(rivals: Rivals) -> Iterator[str]:
    """From ready pixels in the host's memory to vectors there."""
    images, theirs = rivals.ours.images, rivals.pixels[0]
    picture = images.picture(rivals.paths[0])
    for size in CUDA_BATCHES:
        batch = torch.stack([theirs] * size)
        batch = batch.pin_memory() if rivals.on_gpu else batch
        first = seconds_of(images.embed, [picture] * size)
        ours = size / _median_seconds(images.embed, [picture] * size)
        peer = size / _median_seconds(lambda pixels: rivals.torch_vectors(pixels).cpu(), batch)
        yield f"batch of {size}: {_compared(ours, peer)}; our first run took {first:.2f} s"


def files_to_vectors(rivals: Rivals) -> Iterator[str]:
    """Both sides are warm, and torch's workers have started."""
    count, cores, recognizer = rivals.job_size, usable_cores(), Recognizer(rivals.ours)
    recognizer.embed_images(rivals.some(4 * _BATCH))
    ours = count / seconds_of(recognizer.embed_images, rivals.some(count))
    yield f"{count:,} files: ours {ours:,.0f} photos/s"
    batches = [[number] * 2 for number in range(cores)]
    loader = DataLoader(
        rivals.pixels, batch_sampler=batches, num_workers=cores, pin_memory=rivals.on_gpu, persistent_workers=True
    )
    rivals.torch_vectors(torch.cat([next(iter(loader))[:1]] * _BATCH))
    list(loader)
    batches[:] = np.arange(count).reshape(-1, _BATCH).tolist()
    peer = count / seconds_of(lambda: torch.cat([rivals.torch_vectors(pixels) for pixels in loader]).cpu())
    yield f"{count:,} files, {cores} workers: {_compared(ours, peer)}"


def decoding_alone(rivals: Rivals) -> Iterator[str]:
    """What bounds the whole job. Where processes beat threads, the GIL does."""
    picture, count = rivals.ours.images.picture, rivals.job_size // 2
    alone = 1 / statistics.median(seconds_of(picture, path) for path in rivals.some(9))
    threads = count / seconds_of(lambda: sum(map(len, decoded_batches(rivals.some(count), picture, _BATCH, 2))))
    yield f"one thread {alone:,.0f} photos/s, {usable_cores()} threads {threads:,.0f}"
    pixels = partial(load_pixels, preprocessing=rivals.ours.images.preprocessing)
    with multiprocessing.get_context("fork").Pool(usable_cores()) as pool:
        processes = count / seconds_of(lambda: sum(1 for _ in pool.imap(pixels, rivals.some(count), 4)))
    yield f"{usable_cores()} processes {processes:,.0f} photos/s"


def one_photo(rivals: Rivals) -> Iterator[str]:
    recognizer, path = Recognizer(rivals.ours), rivals.paths[0]
    ours = _median_seconds(recognizer.embed_images, [path])
    peer = _median_seconds(lambda number: rivals.torch_vectors(rivals.pixels[number][None]).cpu(), 0)
    yield f"file to vector: ours {1000 * ours:.1f} ms, torch {1000 * peer:.1f} ms, ratio {peer / ours:.2f}"
    yield f"predict among 50 pairs: {1000 * _median_seconds(recognizer.predict, path, FIFTY_PAIRS):.1f} ms"


def fidelity(rivals: Rivals) -> Iterator[str]:
    paths = rivals.paths[:_BATCH]
    ours = Recognizer(rivals.ours).embed_images(paths)
    close = cosines(ours, Recognizer.load(rivals.folder, rivals.device, "fp32").embed_images(paths))
    figures = f"mean cosine {close.mean():.6f}, least {close.min():.6f}"
    yield f"{rivals.ours.precision} with fp32 on {len(paths)} photos: {figures}"
    theirs = rivals.torch_vectors(torch.stack([rivals.pixels[number] for number in range(min(len(paths), 8))]))
    yield f"with torch's on {len(theirs)} photos: {cosines(ours[: len(theirs)], theirs.cpu().numpy()).mean():.6f}"


def _median_seconds(work: Callable[..., object], *arguments: object) -> float:
    work(*arguments)
    return statistics.median(seconds_of(work, *arguments) for _ in range(_RUNS))


def _compared(ours: float, peer: float) -> str:
    return f"ours {ours:,.0f} photos/s, torch {peer:,.0f}, ratio {ours / peer:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="A name, or the folder of a checkpoint.")
    parser.add_argument("--photos", type=Path, required=True, help="A folder. Its photos are read again and again.")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    asked = parser.parse_args()
    paths = sorted(path for path in asked.photos.rglob("*") if path.suffix.lower() in _SUFFIXES)
    if not paths:
        sys.exit(f"{asked.photos} has no photos.")
    print_machine()
    card = gpu_description(0) if asked.device == "cuda" else "no GPU"
    print(f"{card}; {len(paths):,} photos, the first of {Image.open(paths[0]).size}", flush=True)
    start, failures = time.perf_counter(), 0
    with TemporaryDirectory() as scratch:
        rivals = Rivals(asked.model, paths, asked.device, Path(scratch))
        for part in (encoders_alone, files_to_vectors, one_photo, fidelity, decoding_alone):
            gc.collect()  # A forked worker must not be the one to free the GPU's memory.
            try:
                for line in part(rivals):
                    print(f"[{time.perf_counter() - start:3.0f} s] {part.__name__}: {line}", flush=True)
            except Exception:  # Time on a GPU is scarce, so the other parts still run.
                failures += 1
                print(f"{part.__name__} failed:\n{traceback.format_exc(-4)}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main())
