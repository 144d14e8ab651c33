"""Whether a model gives the vectors that a collection holds."""

from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.arrays import Vectors, cosines
from ovczsl.encoding.images import ImageEncoder
from ovczsl.errors import ModelError
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import REFERENCE_PRECISION
from ovczsl.runtime.devices import CPU

_SAME_COSINE = 0.9999


def encoder_record(folder: ModelFolder) -> dict[str, Any]:
    return {"name": _name_of(folder), "fingerprint": _fingerprint(folder), "probe": _probe(folder).round(6).tolist()}


def check_encoder(record: dict[str, Any], folder: ModelFolder, collection: Path) -> None:
    """Two exports of one checkpoint can differ in their last bits, so another fingerprint is not yet a refusal."""
    if record["fingerprint"] == _fingerprint(folder):
        return
    stored, probe = np.array(record["probe"], np.float32), _probe(folder)
    if stored.shape != probe.shape or cosines(stored, probe) < _SAME_COSINE:
        raise ModelError(
            f"{collection} was encoded by {record['name']}, and {folder.path} has another encoder, {_name_of(folder)}. "
            "Use the first model or one trained from it, or index into a new folder."
        )


def _name_of(folder: ModelFolder) -> str:
    return folder.manifest.provenance.get("source", folder.path.name)


def _fingerprint(folder: ModelFolder) -> str:
    manifest = folder.manifest
    return folder.fingerprint([manifest.variants[REFERENCE_PRECISION].image], manifest.preprocessing.model_dump())


def _probe(folder: ModelFolder) -> Vectors:
    """The vector of a fixed picture. Stored collections rest on this formula."""
    rows, columns, channels = np.indices((240, 320, 3))
    picture = (rows * (1 + channels) + columns // 40 * 50 * channels + rows // 60 * columns // 2) % 256
    return ImageEncoder(folder, REFERENCE_PRECISION, CPU).embed_one(picture.astype(np.uint8))
