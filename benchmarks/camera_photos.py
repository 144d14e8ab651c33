"""Indexing photos of 12 megapixels, beside torch and OpenVINO's throughput mode, both fed by a `DataLoader`.

It needs `pip install nncf pillow-heif`. Arguments choose parts: jpeg, heic, fidelity.

Ours is the whole of `Collection.update`. The peers neither hash nor store, and ignore colour profiles. With `draft`,
they decode a JPEG at 1/8 scale, and only the thumbnail of a HEIC. Ours takes neither shortcut, and `fidelity` says why.
So for a HEIC without a thumbnail, the rows without `draft` hold for every peer.
"""

import io
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, Dataset
from transformers import AutoImageProcessor, AutoModel

import ovczsl
from benchmarks.camera_files import camera_photos
from benchmarks.common import median_seconds, run_parts
from benchmarks.openvino_peer import Peer, fastest_peer
from ovczsl.arrays import cosines
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.store import Store
from ovczsl.cores import usable_cores
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.formats.folder.names import PINNED_REVISIONS
from ovczsl.inputs.images.decoder import MAX_PIXELS, decode

_SIZE = 224, 224
_BATCH = 4
_ROUNDS = 2
# Writing a HEIC takes ten seconds of a core.
_SCENES = {"jpg": 16, "heic": 4}
_PHOTOS_PER_CORE = {"jpg": 8, "heic": 4}
_THUMBNAIL_SIDES = 320, 512


class _Photos(Dataset[torch.Tensor]):
    def __init__(self, drafts: bool) -> None:
        self._drafts = drafts

    def __getitem__(self, path: Any) -> torch.Tensor:
        with Image.open(path) as photo:
            if self._drafts:
                photo.draft("RGB", _SIZE)
            ImageOps.exif_transpose(photo, in_place=True)
            pixels = np.array(photo.resize(_SIZE, Image.Resampling.BILINEAR).convert("RGB"))
        return torch.from_numpy(pixels).permute(2, 0, 1) / 127.5 - 1


def _register_heif(_: int) -> None:
    """Only in the workers: it would take the place of pi-heif."""
    pillow_heif.register_heif_opener()


def loader(drafts: bool) -> Callable[[list[Path]], Iterator[torch.Tensor]]:
    """Its workers last from round to round."""
    waiting: list[Path] = []
    settings: dict[str, Any] = {"num_workers": usable_cores(), "persistent_workers": True}
    batches = DataLoader(_Photos(drafts), _BATCH, sampler=waiting, worker_init_fn=_register_heif, **settings)

    def load(paths: list[Path]) -> Iterator[torch.Tensor]:
        waiting[:] = paths
        return iter(batches)

    return load


@cache
def peers() -> dict[str, Callable[[list[Path]], object]]:
    revision = PINNED_REVISIONS[DEFAULT_MODEL]
    model = AutoModel.from_pretrained(DEFAULT_MODEL, revision=revision).eval()
    processor = AutoImageProcessor.from_pretrained(DEFAULT_MODEL, revision=revision)
    no_labels = np.empty((0, model.config.vision_config.hidden_size), np.float32)
    openvino = fastest_peer(model, processor, no_labels, camera_photos("jpg", 3))
    openvino.pixels = np.asarray  # The loader has made them.
    rivals: dict[str, Callable[[list[Path]], object]] = {}
    for suffix, load in {"": loader(drafts=False), " with draft": loader(drafts=True)}.items():
        rivals[f"torch{suffix}"] = partial(_in_torch, model, load)
        rivals[f"OpenVINO{suffix}"] = partial(_in_openvino, openvino, load)
    return rivals


@torch.inference_mode()
def _in_torch(model: Any, load: Callable[[list[Path]], Iterator[torch.Tensor]], paths: list[Path]) -> object:
    return [model.get_image_features(pixel_values=batch).pooler_output for batch in load(paths)]


def _in_openvino(peer: Peer, load: Callable[[list[Path]], Iterator[torch.Tensor]], paths: list[Path]) -> object:
    return peer.predict_many(pixels[None].numpy() for batch in load(paths) for pixels in batch)


def compare(suffix: str, scratch: Path) -> None:
    scenes, size = camera_photos(suffix, _SCENES[suffix]), _PHOTOS_PER_CORE[suffix] * usable_cores()
    numbers = count()

    def copy_of(scene: Path) -> Path:
        """Ending in an empty box of its own length, so that no two files are the same photo to a collection."""
        padding = next(numbers)
        path = scratch / f"{padding}.{suffix}"
        path.write_bytes(scene.read_bytes() + (8 + padding).to_bytes(4) + b"free" + bytes(padding))
        return path

    collection = ovczsl.Collection.open(scratch / "collection", device="cpu")

    def index(paths: list[Path]) -> None:
        if collection.update(paths).encoded != len(paths):
            raise RuntimeError("Not every photo was encoded.")

    rounds = [list(map(copy_of, islice(cycle(scenes), length))) for length in [usable_cores(), *[size] * _ROUNDS]]
    seconds = median_seconds({"ours": index} | peers(), rounds)
    ours, megabytes = seconds.pop("ours"), np.mean([scene.stat().st_size for scene in scenes]) / 1e6
    print(f"{size} .{suffix} files of {megabytes:.1f} MB: ours {size / ours:.2f} photos/s")
    for name, theirs in seconds.items():
        print(f"  {name}: {size / theirs:.2f} photos/s, {theirs / ours:.2f}x")


def thumbnail_of(photo: Image.Image, side: int) -> io.BytesIO:
    """Smoothly scaled, as a phone's is. Those that libheif writes are coarser."""
    small, file = ImageOps.contain(photo, (side, side), Image.Resampling.LANCZOS), io.BytesIO()
    pillow_heif.encode("RGB", small.size, small.tobytes(), file, quality=50, enc_params={"preset": "superfast"})
    return file


def fidelity(scratch: Path) -> None:
    exact = ovczsl.Recognizer.load(device="cpu", precision="fp32")
    collection = ovczsl.Collection.open(scratch / "collection", device="cpu")
    print("Cosine with fp32 on the whole photo")
    for suffix, scenes in _SCENES.items():
        paths = camera_photos(suffix, scenes)
        collection.update(paths)
        with Store(scratch / "collection").reading() as database:
            ids, stored = read_embeddings(database)
        found = {"as stored": stored.vectors[[ids.index(str(path)) for path in paths]]}
        wholes = [np.asarray(decode(path, MAX_PIXELS)) for path in paths]
        if suffix == "jpg":
            eighths = [np.asarray(decode(path, 1)) for path in paths]
            found["at 1/8 scale, in fp32"] = exact.embed_images(eighths)
        for side in _THUMBNAIL_SIDES if suffix == "heic" else ():
            thumbnails = [thumbnail_of(Image.fromarray(whole), side) for whole in wholes]
            found[f"from a thumbnail of {side} pixels, in fp32"] = exact.embed_images(thumbnails)
        expected = exact.embed_images(wholes)
        for name, vectors in found.items():
            each = cosines(vectors, expected)
            print(f"  {scenes} .{suffix} files {name}: mean {each.mean():.4f}, least {each.min():.4f}")


if __name__ == "__main__":
    run_parts({"jpeg": partial(compare, "jpg"), "heic": partial(compare, "heic"), "fidelity": fidelity})
