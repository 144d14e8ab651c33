"""Photos to the vectors of a method that was trained on SigLIP's patches."""

from collections.abc import Iterable

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.embeddings.images import ImageEncoder, Pace
from ovczsl.embeddings.patches import PatchEncoder, open_patch_encoder
from ovczsl.embeddings.values import Embeddings, Picture
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import Session, embed, open_session

# That of a ResNet's last map.
MAX_GRID_SIDE = 7


def cells_of(photos: Embeddings) -> Vectors:
    """[photos, 1 + cells, d]: each photo's vector, and then its patches' values, averaged over a coarse grid."""
    values = np.stack([patches.values for patches in photos.patches or ()])
    count, patch_count, width = values.shape
    side = round(patch_count**0.5)
    edges = np.linspace(0, side, min(side, MAX_GRID_SIDE) + 1).round().astype(int)
    sums = values.reshape(count, side, side, width)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, edges[:-1], axis=axis)
    cells = sums.reshape(count, -1, width) / np.outer(np.diff(edges), np.diff(edges)).reshape(-1, 1)
    return np.concatenate([photos.vectors[:, None], cells], axis=1, dtype=np.float32)


class CellEncoder(ImageEncoder):
    """The base model's patch encoder, and after it the trained `head`."""

    def __init__(self, patches: PatchEncoder, head: Session, fingerprint: str) -> None:
        self._patches = patches
        self._head = head
        self.preprocessing = patches.preprocessing
        self.fingerprint = fingerprint
        self.batch_size = patches.batch_size

    def embed(self, pictures: list[Picture]) -> Embeddings:
        return Embeddings(embed(self._head, {"cells": cells_of(self._patches.embed(pictures))}), pictures=pictures)

    def pace_for(self, images: Iterable[object]) -> Pace:
        return self._patches.pace_for(images)


def open_cell_encoder(folder: ModelFolder, head: str, precision: str, device: Device) -> CellEncoder:
    patches = open_patch_encoder(folder, precision, device)
    if patches is None:
        raise ModelError(f"{folder.path} reads patches, and its image encoder has none. Train the model again.")
    session = open_session(folder.verified(head), device)
    return CellEncoder(patches, session, folder.fingerprint([head], patches.fingerprint))
