"""The job of `index`: a photo's hash, its vector and its things."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ovczsl.collection.jobs.job import Outcomes, Work
from ovczsl.collection.packing import pack
from ovczsl.embeddings.images import BATCHES_AHEAD
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, message_of
from ovczsl.inputs.images.batches import encoded_batches
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.inputs.questions import Box, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model
from ovczsl.scenes.index import SceneIndex

# Things are kept far below the default `min_score`: a search ranks them, and a doubtful one is better than none.
LEAST_STORED_SCORE = 0.05
_DIGEST_BYTES = 16


def digest_of_file(path: str) -> bytes | None:
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:_DIGEST_BYTES]
    return None


class _Photo(NamedTuple):
    digest: bytes
    pixels: Pixels
    # Only where describing reads other pixels.
    uncropped: Pixels | None


@dataclass(frozen=True)
class IndexJob:
    """An outcome is JSON, with `error` or with `digest`, `vector` and `things`. Bytes are in base64."""

    vocabulary: Vocabulary | None

    def start(self, model: Model) -> Work:
        images, scenes = model.images, self.vocabulary and model.scenes(self.vocabulary)
        is_cropped = scenes is not None and model.scene_images.preprocessing != images.preprocessing

        def read(path: str) -> _Photo:
            digest, pixels = digest_of_file(path), images.pixels(path)
            photo = _Photo(digest or b"", pixels, model.scene_images.pixels(path) if is_cropped else None)
            if digest is None or digest != digest_of_file(path):
                raise ImageError(f"{path} changed while it was read. Run index again.")
            return photo

        def encode(photos: list[_Photo]) -> Iterator[dict[str, Any]]:
            pictures = [photo.pixels for photo in photos]
            seen = [photo.pixels if photo.uncropped is None else photo.uncropped for photo in photos]
            passes = model.scene_images.embed(seen) if scenes else images.embed(pictures)
            vectors = (images.embed(pictures) if is_cropped else passes).vectors
            for photo, vector, encoded in zip(photos, pack(vectors), passes, strict=True):
                things = _things(scenes, encoded) if scenes else []
                yield {"digest": _text(photo.digest), "vector": _text(vector), "things": things}

        def work(paths: Iterable[str]) -> Outcomes:
            for batch in encoded_batches(paths, read, encode, images.batch_size, BATCHES_AHEAD):
                for path, outcome in batch:
                    yield (
                        path,
                        json.dumps({"error": message_of(outcome)} if isinstance(outcome, ImageError) else outcome),
                    )

        return work


def _things(scenes: SceneIndex, encoded: Embeddings) -> list[tuple[str, float, Box, str]]:
    return [
        (word_key(thing), score, box, _text(*pack(vector[None])))
        for thing, score, box, vector in scenes.locate(encoded, Question(min_score=LEAST_STORED_SCORE))
    ]


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
