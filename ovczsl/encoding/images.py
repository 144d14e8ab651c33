"""Photos to vectors."""

from collections.abc import Generator, Iterable, Sized
from typing import NamedTuple, TypeVar

from ovczsl.arrays import Vectors
from ovczsl.errors import ImageError
from ovczsl.folder.files import ModelFolder
from ovczsl.images.batches import encoded_batches
from ovczsl.images.decoder import DECODER_VERSION, MAX_PIXELS, ImageSource, Pixels, load_pixels
from ovczsl.runtime.devices import Device
from ovczsl.runtime.streams import Streams

Source = TypeVar("Source", bound=ImageSource)

BATCHES_AHEAD = 2


class Pace(NamedTuple):
    batch_size: int
    batches_ahead: int


class ImageEncoder:
    def __init__(self, folder: ModelFolder, precision: str, device: Device) -> None:
        graph, self.preprocessing = folder.manifest.variants[precision].image, folder.manifest.preprocessing
        # Equal for encoders that give a file the same vector.
        self.fingerprint = folder.fingerprint([graph], self.preprocessing.model_dump(), DECODER_VERSION)
        self._streams = Streams(folder.verified(graph), device)
        self.batch_size, self._device = self._streams.batch_size, device

    def pixels(self, image: ImageSource, max_pixels: int = MAX_PIXELS) -> Pixels:
        return load_pixels(image, self.preprocessing, max_pixels)

    def embed(self, pictures: list[Pixels]) -> Vectors:
        return self._streams.run(pictures, ["embedding"])[0]

    def embed_one(self, image: ImageSource) -> Vectors:
        vector: Vectors = self.embed([self.pixels(image)])[0]
        return vector

    def embed_batches(
        self, sources: Iterable[Source], pace: Pace | None = None
    ) -> Generator[list[tuple[Source, Vectors | ImageError]], None, None]:
        """Each source, in order, with its vector or its error."""
        return encoded_batches(sources, self.pixels, self.embed, *(pace or (self.batch_size, BATCHES_AHEAD)))

    def pace_for(self, images: Iterable[object]) -> Pace:
        """A caller's iterator may wait for each answer, as a camera's does. So only a list is read ahead."""
        if isinstance(images, Sized):
            return Pace(self.batch_size, BATCHES_AHEAD)
        return Pace(self.batch_size if self._device.is_cuda else 1, 0)
