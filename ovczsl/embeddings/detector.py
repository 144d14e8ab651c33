"""An open-vocabulary detector. A photo's boxes are found without words, so new words need no new pass over it."""

import hashlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from ovczsl.arrays import Scores, Vectors
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import finite, open_session

_PHOTOS_KEPT = 8
_OUTPUTS = ["boxes", "embedding", "shifts", "scales"]


class BoxVectors(NamedTuple):
    """One row for each box: its left, top, right and bottom as fractions of the photo, and its unit vector."""

    boxes: Vectors
    vectors: Vectors
    shifts: Vectors
    scales: Vectors

    def logits(self, texts: Vectors) -> Scores:
        """[boxes, texts], for vectors from `Detector.encode`."""
        return (self.vectors @ texts.T + self.shifts[:, None]) * self.scales[:, None]


class Detector:
    """It is safe to share between threads. `fingerprint` is equal for detectors that give the same answers."""

    def __init__(self, name: str, folder: ModelFolder, precision: str, device: Device) -> None:
        self.name = name
        self.folder = folder
        self.precision = precision
        self.device = device
        manifest = folder.manifest
        self.fingerprint = self.fingerprint_of(precision)
        self.text = TextEncoder(folder, precision, device)
        self._session = open_session(folder.verified(manifest.variants[precision].image), device)
        self._recent = cached(LRUCache(_PHOTOS_KEPT), _key_of, condition=threading.Condition())(self._run)

    def fingerprint_of(self, precision: str) -> str:
        settings = self.folder.manifest.preprocessing.model_dump(), self.folder.manifest.prompts.model_dump()
        return self.folder.fingerprint(self.folder.encoder_files([precision]), *settings)

    def look_at(self, photo: Image.Image) -> BoxVectors:
        """For an upright RGB photo. The last few answers are kept, so their arrays are read-only."""
        return self._recent(photo)

    def encode(self, words: Sequence[str]) -> Vectors:
        """Of a long word, the detector reads only the start."""
        return encode_words(self.text, self.folder.manifest.prompts, words)

    def _run(self, photo: Image.Image) -> BoxVectors:
        manifest = self.folder.manifest
        # OWLv2 was trained on photos in the top left corner of a square, which cropping past the edge fills with black.
        seen = photo.crop((0, 0, max(photo.size), max(photo.size))) if manifest.method == "owlv2" else photo
        pixels = np.asarray(seen.resize((manifest.preprocessing.size,) * 2, manifest.preprocessing.resample))
        outputs = self._session.run({"pixels": pixels[None]}, _OUTPUTS)
        centred, vectors, shifts, scales = (finite(output[0]) for output in outputs)
        centres, sizes = np.hsplit(centred, 2)
        to_photo = np.tile(np.divide(seen.size, photo.size, dtype=np.float32), 2)
        boxes = (np.hstack([centres - sizes / 2, centres + sizes / 2]) * to_photo).clip(0, 1)
        is_inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        found = BoxVectors(boxes[is_inside], vectors[is_inside], shifts[is_inside, 0], scales[is_inside, 0])
        for values in found:
            values.flags.writeable = False
        return found


def _key_of(photo: Image.Image) -> tuple[tuple[int, int], bytes]:
    return photo.size, hashlib.sha256(photo.tobytes()).digest()
