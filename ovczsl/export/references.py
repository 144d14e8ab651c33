"""What an export's fp32 graphs must give: the original model's vectors for a picture and some sentences."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.inputs.images.decoder import load_pixels
from ovczsl.inputs.images.probes import fixed_picture
from ovczsl.installs import is_installed

SENTENCES = ["red apple", "a photo of a very shiny street lamp.", "kaputt haus", "新鲜 猫"]
_BOXES = 6


class Reference(NamedTuple):
    picture: Vectors
    sentences: Vectors


def checked_rows(vectors: Vectors) -> Vectors:
    """A detector gives a picture a vector for each of its boxes, of which a few stand for all."""
    return vectors if vectors.ndim == 2 else vectors[0, np.linspace(0, vectors.shape[1] - 1, _BOXES, dtype=int)]


def open_checkpoint(folder: Path) -> tuple[Checkpoint, Reference | None]:
    """The reference is stored for a pinned checkpoint. For any other it needs torch."""
    stored = files("ovczsl.export") / "pinned" / f"{folder.name}.txt"
    if folder.parent.name == "snapshots" and stored.is_file():
        vectors = np.loadtxt(stored.read_text().splitlines(), np.float32)
        return Checkpoint(folder), Reference(*np.split(vectors, [-len(SENTENCES)]))
    return original_of(folder) if is_installed("train") else (Checkpoint(folder), None)


def original_of(folder: Path) -> tuple[Checkpoint, Reference]:
    from ovczsl.export.torch_model import TorchModel

    original = TorchModel(folder)
    pixels = fixed_picture()
    if original.checkpoint.family == "owlv2":  # Its graph is checked on a square, which needs no padding.
        pixels = load_pixels(pixels, original.checkpoint.preprocessing)
    picture = checked_rows(original.embed_pictures([Image.fromarray(pixels)]))
    return original.checkpoint, Reference(picture, original.embed_sentences(SENTENCES))
