"""What a photo's file says of itself, without decoding it."""

from contextlib import suppress
from typing import NamedTuple

from PIL import ExifTags, Image

from ovczsl.inputs.images.decoder import MAX_PIXELS, decode
from ovczsl.inputs.images.formats import FORMATS


class Header(NamedTuple):
    """`size` is that of the upright photo. `orientation` is EXIF's number for the turn that makes it so."""

    size: tuple[int, int]
    orientation: int = 1
    format: str | None = None
    mode: str | None = None

    @property
    def is_sideways(self) -> bool:
        return self.orientation > 4


def read_header(path: str) -> Header:
    # Pillow turns a TIFF itself. Whatever else is odd, the decoder reads it or names the fault.
    with suppress(Exception), Image.open(path, formats=FORMATS) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        if picture.format != "TIFF" and orientation in range(1, 9):
            size = (picture.height, picture.width) if orientation > 4 else picture.size
            return Header(size, orientation, picture.format, picture.mode)
    return Header(decode(path, MAX_PIXELS).size)
