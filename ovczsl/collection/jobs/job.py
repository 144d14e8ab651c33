"""A job: photos' files become `Embeddings`, and each of those becomes an outcome."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ovczsl.embeddings.images import BATCHES_AHEAD, ImageEncoder
from ovczsl.embeddings.values import Embeddings, Picture
from ovczsl.errors import ImageError, OvczslError
from ovczsl.inputs.images.batches import encoded_batches
from ovczsl.model.finders import PATCHES_ALONE
from ovczsl.model.model import Model

Outcome = dict[str, Any]
# Each photo's key, with its outcome as JSON.
Outcomes = Generator[tuple[str, str], None, None]
_DIGEST_BYTES = 16


class Photo(NamedTuple):
    embeddings: Embeddings
    # Only for a job that `hashes`.
    digest: bytes


class Job(ABC):
    """It is sent to Ray's workers, so it holds settings and no model."""

    hashes = False
    finder: str = PATCHES_ALONE

    @abstractmethod
    def encoders(self, model: Model) -> list[ImageEncoder]:
        """The first gives a photo's vector, and the last its patches."""

    @abstractmethod
    def start(self, model: Model) -> Callable[[str, Photo], Outcome]:
        """Makes the words ready. What it returns takes a key and its photo."""

    @abstractmethod
    def failure(self, error: OvczslError) -> Outcome: ...

    def path_of(self, key: str) -> str:
        return key

    def outcomes(self, model: Model, keys: Iterable[str]) -> Outcomes:
        outcome_of = self.start(model)
        encoders = self.encoders(model)

        def read(key: str) -> tuple[list[Picture], bytes]:
            path = self.path_of(key)
            digest = digest_of_file(path) if self.hashes else b""
            pictures = [encoder.picture(path) for encoder in encoders]
            if digest is None or (self.hashes and digest != digest_of_file(path)):
                raise ImageError(f"{path} changed while it was read. Run the command again.")
            return pictures, digest

        def encode(files: list[tuple[list[Picture], bytes]]) -> Iterable[Photo]:
            passes = [encoder.embed([pictures[n] for pictures, _ in files]) for n, encoder in enumerate(encoders)]
            return map(Photo, replace(passes[-1], vectors=passes[0].vectors), [digest for _, digest in files])

        for batch in encoded_batches(keys, read, encode, encoders[0].batch_size, BATCHES_AHEAD):
            for key, photo in batch:
                yield key, json.dumps(self.failure(photo) if isinstance(photo, ImageError) else outcome_of(key, photo))


def digest_of_file(path: str) -> bytes | None:
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:_DIGEST_BYTES]
    return None
