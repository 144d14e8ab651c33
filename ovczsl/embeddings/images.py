"""Photos to their `Embeddings`."""

from collections.abc import Generator, Iterable, Sized
from typing import NamedTuple, TypeVar

from ovczsl.embeddings.values import Embeddings, Picture
from ovczsl.errors import ImageError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.images.batches import encoded_batches
from ovczsl.inputs.images.decoder import (
    DECODER_VERSION,
    MAX_PIXELS,
    ImageSource,
    decode_for_model,
    fitted_pixels,
    scaled_down,
)
from ovczsl.runtime.devices import Device
from ovczsl.runtime.streams import Streams

Source = TypeVar("Source", bound=ImageSource)

BATCHES_AHEAD = 2


class Pace(NamedTuple):
    batch_size: int
    batches_ahead: int


class ImageEncoder:
    """`fingerprint` is equal for encoders that give a file the same vector."""

    # The long side of the larger copy that a picture keeps, if any.
    photo_side: int | None = None

    def __init__(self, streams: Streams, preprocessing: Preprocessing, fingerprint: str) -> None:
        self._streams = streams
        self.preprocessing = preprocessing
        self.fingerprint = fingerprint
        self.batch_size = streams.batch_size

    def picture(self, image: ImageSource, max_pixels: int = MAX_PIXELS) -> Picture:
        photo = decode_for_model(image, self.preprocessing, max_pixels)
        larger = scaled_down(photo, self.photo_side) if self.photo_side else None
        return Picture(fitted_pixels(photo, self.preprocessing), larger)

    def embed(self, pictures: list[Picture]) -> Embeddings:
        return Embeddings(self._streams.run([one.pixels for one in pictures], ["embedding"])[0], pictures=pictures)

    def embed_one(self, image: ImageSource) -> Embeddings:
        return self.embed([self.picture(image)])

    def embed_each(
        self, sources: Iterable[Source], pace: Pace | None = None
    ) -> Generator[tuple[Source, Embeddings | ImageError], None, None]:
        """Each source, in order, with its own embeddings or its error."""
        for batch in encoded_batches(sources, self.picture, self.embed, *(pace or (self.batch_size, BATCHES_AHEAD))):
            yield from batch

    def pace_for(self, images: Iterable[object]) -> Pace:
        """A caller's iterator may wait for each answer, as a camera's does. So only a list is read ahead."""
        if isinstance(images, Sized):
            return Pace(self.batch_size, BATCHES_AHEAD)
        return Pace(self.batch_size if self._streams.device.is_cuda else 1, 0)


def open_image_encoder(folder: ModelFolder, precision: str, device: Device) -> ImageEncoder:
    graph = folder.manifest.variants[precision].image
    preprocessing = folder.manifest.preprocessing
    fingerprint = folder.fingerprint([graph], preprocessing.model_dump(), DECODER_VERSION)
    return ImageEncoder(Streams(folder.verified(graph), device), preprocessing, fingerprint)
