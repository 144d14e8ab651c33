"""Photos to vectors."""

from collections.abc import Generator, Iterable
from typing import TypeVar

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.errors import ImageError
from ovczsl.folder.files import ModelFolder
from ovczsl.images.batches import encoded_batches
from ovczsl.images.decoder import DECODER_VERSION, MAX_PIXELS, ImageSource, Pixels, load_pixels
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import embed, open_session
from ovczsl.runtime.tuning import CUDA_BATCH

Source = TypeVar("Source", bound=ImageSource)

BATCHES_AHEAD = 2


class ImageEncoder:
    def __init__(self, folder: ModelFolder, precision: str, device: Device) -> None:
        graph, self.preprocessing = folder.manifest.variants[precision].image, folder.manifest.preprocessing
        # Equal for encoders that give a file the same vector.
        self.fingerprint = folder.fingerprint([graph], self.preprocessing.model_dump(), DECODER_VERSION)
        # On a CPU, one image already fills the cores.
        self.batch_size = CUDA_BATCH if device.is_cuda else 1
        self._session = open_session(folder.verified(graph), device)

    def pixels(self, image: ImageSource, max_pixels: int = MAX_PIXELS) -> Pixels:
        return load_pixels(image, self.preprocessing, max_pixels)

    def embed(self, pictures: list[Pixels]) -> Vectors:
        return embed(self._session, {"pixels": np.stack(pictures)})

    def embed_one(self, image: ImageSource) -> Vectors:
        vector: Vectors = self.embed([self.pixels(image)])[0]
        return vector

    def embed_batches(
        self, sources: Iterable[Source], ahead: int = BATCHES_AHEAD
    ) -> Generator[list[tuple[Source, Vectors | ImageError]], None, None]:
        """Each source, in order, with its vector or its error."""
        return encoded_batches(sources, self.pixels, self.embed, self.batch_size, ahead)
