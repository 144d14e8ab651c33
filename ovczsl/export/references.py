"""What an export's fp32 graphs must give: the original model's vectors for a picture and some sentences."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.inputs.images.probes import fixed_picture
from ovczsl.installs import is_installed

SENTENCES = ["red apple", "a photo of a very shiny street lamp.", "kaputt haus", "新鲜 猫"]


class Reference(NamedTuple):
    picture: Vectors
    sentences: Vectors


def open_checkpoint(folder: Path) -> tuple[Checkpoint, Reference | None]:
    """The reference is stored for a pinned checkpoint. For any other it needs torch."""
    stored = files("ovczsl.export") / "pinned" / f"{folder.name}.txt"
    if folder.parent.name == "snapshots" and stored.is_file():
        vectors = np.loadtxt(stored.read_text().splitlines(), np.float32)
        return Checkpoint(folder), Reference(vectors[:1], vectors[1:])
    if checkpoint := _detector(folder):
        return checkpoint, None
    return original_of(folder) if is_installed("train") else (Checkpoint(folder), None)


def original_of(folder: Path) -> tuple[Checkpoint, Reference]:
    from ovczsl.export.torch_model import TorchModel

    original = TorchModel(folder)
    picture = original.embed_pictures([Image.fromarray(fixed_picture())])
    return original.checkpoint, Reference(picture, original.embed_sentences(SENTENCES))


def _detector(folder: Path) -> Checkpoint | None:
    import json

    return (
        Checkpoint(folder)
        if json.loads((folder / "config.json").read_bytes())["model_type"].startswith("owl")
        else None
    )
