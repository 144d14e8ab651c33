"""The one image decoder: every accepted form of a picture becomes the same upright RGB pixels."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from ovczsl.errors import ImageError
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.images.colours import code_points, has_clear_range, is_hdr, to_srgb
from ovczsl.inputs.images.formats import (
    FORMATS,
    USE_ANOTHER,
    is_raw,
    misread_tiff_kind,
    why_unidentified,
    with_end_marker,
)

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | IO[bytes] | Image.Image | NDArray[np.uint8]
Pixels = NDArray[np.uint8]

MAX_PIXELS = 210_000_000
# Part of the key of cached embeddings, so raising it has every photo encoded again. Do so when a file comes out as
# another picture, and not for a way of shrinking that moves vectors less than a change of precision does.
DECODER_VERSION = 2
_MAX_PNG_METADATA = 16 * 2**20
_HEAD_BYTES = 4096
# A large JPEG is decoded at 1/2, 1/4 or 1/8 scale, but never below this multiple of the size needed.
_DRAFT_MARGIN = 3
# A model notices what the eye does not: 12 megapixels at 1/4 scale move its vector almost as far as int8 does.
_MODEL_MARGIN = 4
# Past this shape only the part that is kept is resized: the whole could take gigabytes.
_EXTREME_ASPECT = 32
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    # Pillow's guard is process-wide, and by default refuses photos that are within our limit.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# So is this one. Photo editors write their history into a PNG, which can pass its default of 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_METADATA)


@dataclass(frozen=True)
class Decoded:
    """An upright picture in its file's colours. Converting those of a large one costs more than shrinking it."""

    stored: Image.Image
    primaries: int

    @property
    def size(self) -> tuple[int, int]:
        return self.stored.size

    def finished(self) -> Image.Image:
        return to_srgb(self.stored, self.primaries)

    def resize(self, size: tuple[int, int], resample: int, *, reducing_gap: float | None = None) -> Image.Image:
        """Like that of the finished picture."""
        return to_srgb(self.stored.resize(size, resample, reducing_gap=reducing_gap), self.primaries)


Resizable: TypeAlias = Image.Image | Decoded


def load_pixels(source: ImageSource, preprocessing: Preprocessing, max_pixels: int = MAX_PIXELS) -> Pixels:
    """The [size, size, 3] array that an image graph takes."""
    return fitted_pixels(decode_for_model(source, preprocessing, max_pixels), preprocessing)


def fitted_pixels(picture: Resizable, preprocessing: Preprocessing) -> Pixels:
    return np.asarray(_fit(picture, preprocessing))


def scaled_down(picture: Resizable, long_side: int) -> Image.Image:
    """A copy that fits within `long_side`, of the same shape."""
    factor = min(long_side / max(picture.size), 1)
    width, height = (max(round(side * factor), 1) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)


def decode(source: ImageSource, needed_side: int, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """An upright sRGB picture, with transparency laid on white. The caller's own image is left as it was."""
    with _errors_named(source, max_pixels) as name:
        return _read(source, name, needed_side * _DRAFT_MARGIN, max_pixels).finished()


def decode_for_model(source: ImageSource, preprocessing: Preprocessing, max_pixels: int = MAX_PIXELS) -> Resizable:
    """Like `decode`, but a large opaque RGB picture is finished only as it is resized."""
    least_side = (preprocessing.short_side or preprocessing.size) * _MODEL_MARGIN
    with _errors_named(source, max_pixels) as name:
        photo = _read(source, name, least_side, max_pixels)
        is_plain = photo.stored.mode == "RGB" and not photo.stored.has_transparency_data
        return photo if is_plain and min(photo.size) >= least_side else photo.finished()


def _read(source: ImageSource, name: str, least_side: int, max_pixels: int) -> Decoded:
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        _check_size(source, name, max_pixels)
        return _loaded(source, name, b"")
    with _opened(source) as file:
        return _decode_file(file, name, least_side, max_pixels)


@contextmanager
def _errors_named(source: ImageSource, max_pixels: int) -> Iterator[str]:
    name = _name_of(source)
    try:
        yield name
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(f"{name} is past the limit of {max_pixels / 1e6:g} megapixels. Scale it down.") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ImageError(f"Cannot open {name}: {error.strerror}. Give the path of an image file.") from error
    except Exception as error:  # Decoders raise many unrelated types on broken files.
        raise ImageError(f"{name} {_explained(error)}") from error


def _decode_file(file: IO[bytes], name: str, least_side: int, max_pixels: int, may_mend: bool = True) -> Decoded:
    head = file.read(_HEAD_BYTES)
    try:
        picture = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError as error:
        raise ImageError(f"{name} {why_unidentified(head)}. {USE_ANOTHER}") from error
    with picture:
        _check_size(picture, name, max_pixels)
        picture.draft(None, (least_side, least_side))
        try:
            return _loaded(picture, name, head)
        except OSError:
            file.seek(0)
            if not may_mend or picture.format not in {"JPEG", "MPO"} or not (mended := with_end_marker(file.read())):
                raise
    return _decode_file(mended, name, least_side, max_pixels, may_mend=False)


def _explained(error: Exception) -> str:
    cause = str(error).strip()
    if "MAX_TEXT" in cause:
        return f"has metadata past the limit of {_MAX_PNG_METADATA >> 20} MB. Save it without."
    if isinstance(error, OSError) and error.errno not in {None, errno.EINVAL}:
        return f"cannot be read: {error.strerror}. Check the disk or the network drive, and try again."
    if isinstance(error, NotImplementedError) or re.search(
        "unsupported|not supported|not available", cause, re.IGNORECASE
    ):
        return f"uses a part of its format that is not supported ({cause}). Save it as JPEG or PNG."
    return f"is cut off or damaged ({cause}). Save or copy it again."


def kept_copy(source: ImageSource) -> ImageSource:
    """A form of the image that outlasts the caller's closing or changing it. `decode` names whatever is wrong."""
    with suppress(OSError, ValueError, ImageError):
        if isinstance(source, np.ndarray | bytearray):
            return source.copy()
        if isinstance(source, Image.Image):
            return Image.fromarray(np.asarray(decode(source, MAX_PIXELS)))
        if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            file: Any = source
            with suppress(AttributeError, io.UnsupportedOperation):
                file.seek(0)  # As Pillow does.
            return named_file(_name_of(file), file.read())
    return source


def named_file(name: str, content: bytes) -> io.BytesIO:
    """So that an error names the caller's own file."""
    file = io.BytesIO(content)
    file.name = name[:200]
    return file


def _name_of(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return str(source)[:300]
    name = getattr(source, "name", None) or getattr(source, "filename", None)
    return name if isinstance(name, str) and name else "The image"


def _opened(source: Any) -> AbstractContextManager[IO[bytes]]:
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        raise ImageError(f"{_name_of(source)} is a URL, and URLs are never fetched. Download the image first.")
    if isinstance(source, str | os.PathLike):
        return Path(os.fsdecode(source)).open("rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        with suppress(AttributeError, io.UnsupportedOperation):
            source.seek(0)
            return nullcontext(source)
        return io.BytesIO(source.read())
    raise ImageError(
        f"Cannot read an image from a {type(source).__name__}. "
        "Give a path, bytes, a binary file, a PIL image or a uint8 array."
    )


def _from_array(array: Pixels) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in {(), (1,), (3,), (4,)}:
        raise ImageError(
            f"The image array is {array.dtype} with shape {array.shape}. "
            "Give uint8 with shape (height, width), or (height, width, 1, 3 or 4) in RGB order."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _check_size(picture: Image.Image, name: str, max_pixels: int) -> None:
    width, height = picture.size
    if width * height == 0:
        raise ImageError(f"{name} has no pixels ({width} x {height}). Give at least one.")
    if width * height > max_pixels:
        raise ImageError(
            f"{name} is {width} x {height}, past the limit of {max_pixels / 1e6:g} megapixels. Scale it down."
        )


def _loaded(picture: Image.Image, name: str, head: bytes) -> Decoded:
    """Pillow's `exif_transpose` writes the metadata back, which fails on the odd tags of some cameras."""
    if is_raw(picture):
        raise ImageError(f"{name} is a camera's raw file, which is not supported. Export it as JPEG.")
    kind = misread_tiff_kind(picture)
    if kind:
        raise ImageError(f"{name} is a TIFF with {kind}, which is not supported. Save it as PNG.")
    primaries, curve = code_points(picture, head)
    if is_hdr(curve):
        raise ImageError(f"{name} is an HDR picture, which is not supported. Export it as an ordinary JPEG.")
    picture.load()  # First, because loading a TIFF turns it and drops the tag.
    if not has_clear_range(picture):
        low, high = picture.getextrema()
        raise ImageError(
            f"{name} has values from {low} to {high}, which is not supported, as black and white are unclear. "
            "Clip or scale them to the range 0 to 1, or save it with 8 or 16 unsigned bits."
        )
    turn = None
    with suppress(Exception):  # Broken metadata must not cost a sound picture.
        turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return Decoded(picture if turn is None else picture.transpose(turn), primaries)


def _fit(picture: Resizable, preprocessing: Preprocessing) -> Image.Image:
    size, short_side, resample = preprocessing.size, preprocessing.short_side, preprocessing.resample
    if short_side is None:
        return picture.resize((size, size), resample)
    shortest = min(picture.size)
    width, height = (side * short_side // shortest for side in picture.size)
    left, top = (width - size) // 2, (height - size) // 2
    if max(width, height) <= _EXTREME_ASPECT * short_side:
        return picture.resize((width, height), resample).crop((left, top, left + size, top + size))
    picture = picture.finished() if isinstance(picture, Decoded) else picture
    across, down = picture.width / width, picture.height / height
    kept = (
        left * across,
        top * down,
        min((left + size) * across, picture.width),
        min((top + size) * down, picture.height),
    )
    return picture.resize((size, size), resample, box=kept)
