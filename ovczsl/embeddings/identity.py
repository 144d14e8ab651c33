"""Whether two folders, or a folder and a collection, have the same image encoder."""

from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.arrays import Vectors, cosines
from ovczsl.embeddings.images import ImageEncoder, open_image_encoder
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION, EncoderRecord
from ovczsl.inputs.images.probes import fixed_picture
from ovczsl.runtime.devices import CPU

_SAME_COSINE = 0.9999


def encoder_record(folder: ModelFolder) -> EncoderRecord:
    return folder.manifest.encoder or EncoderRecord(
        name=_name_of(folder),
        fingerprint=encoder_fingerprint(folder),
        probe=_probe(folder).astype(float).round(6).tolist(),
    )


def vectors_record(folder: ModelFolder, images: ImageEncoder) -> EncoderRecord:
    """Names what makes a collection's vectors: the image encoder, with the folder's cell head if it has one."""
    head = folder.manifest.cell_head
    if not head:
        return encoder_record(folder)
    probe = images.embed_one(fixed_picture()).vectors[0].astype(float).round(6).tolist()
    return EncoderRecord(name=_name_of(folder), fingerprint=_with_head(folder, head), probe=probe)


def _with_head(folder: ModelFolder, head: str) -> str:
    return folder.fingerprint([head], encoder_fingerprint(folder))


def has_encoder(folder: ModelFolder, record: EncoderRecord) -> bool:
    """Two exports of one checkpoint can differ in their last bits, so another fingerprint is not yet a no."""
    if record.fingerprint == encoder_fingerprint(folder):
        return True
    wanted, found = (np.array(one.probe, np.float32) for one in (record, encoder_record(folder)))
    return wanted.shape == found.shape and bool(cosines(wanted, found) >= _SAME_COSINE)


def check_encoder(record: dict[str, Any], folder: ModelFolder, collection: Path) -> None:
    wanted, head = EncoderRecord(**record), folder.manifest.cell_head
    if not (wanted.fingerprint == _with_head(folder, head) if head else has_encoder(folder, wanted)):
        raise ModelError(
            f"{collection} was encoded by {record['name']}, and {folder.path} has another encoder, {_name_of(folder)}. "
            "Use the first model or one trained from it, or index into a new folder. To take labels along, "
            f"export them with `ovczsl label {collection} --out labels.csv`, and store them there with `ovczsl label`."
        )


def _name_of(folder: ModelFolder) -> str:
    source = folder.manifest.provenance.get("source", folder.path.name)
    return f"{folder.manifest.method} on {source}" if folder.manifest.cell_head else source


def encoder_fingerprint(folder: ModelFolder) -> str:
    manifest = folder.manifest
    if manifest.encoder:
        return manifest.encoder.fingerprint
    return folder.fingerprint([manifest.variants[REFERENCE_PRECISION].image], manifest.preprocessing.model_dump())


def _probe(folder: ModelFolder) -> Vectors:
    vectors = open_image_encoder(folder, REFERENCE_PRECISION, CPU).embed_one(fixed_picture()).vectors
    return np.asarray(vectors[0].mean(axis=0)) if folder.manifest.is_detector else vectors.ravel()
