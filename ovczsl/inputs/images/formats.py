"""The file formats that are read, and why any other file is not."""

import io
import re

from PIL import ExifTags, Image, TiffImagePlugin

# Named one by one, because some other Pillow plugins start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
USE_ANOTHER = "Use JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF."
_SIGNATURES = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "a camera's raw format": rb"FUJIFILM|IIR[OS]|IIU\0|....ftypcrx ",
    "Photoshop's format": rb"8BPS",
    "PDF": rb"%PDF",
    "an unusual kind of TIFF, or one that is cut off": rb"II[*+]\0|MM\0[*+]",
    "an unusual kind of JPEG, or one that is cut off": rb"\xff\xd8\xff",
}
_JPEG_END = b"\xff\xd9"
# Values of TIFF tags.
_SEPARATE_PLANES = 2
_PLAIN_COLOURS = {1, 2, 3, 5}  # Grey, RGB, a palette and CMYK.
_PREMULTIPLIED = 1
_SIGNED = 2


def why_unidentified(head: bytes) -> str:
    if not head:
        return "is empty, and so not an image"
    kind = next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
    return "is not an image in a supported format" + (f": it is {kind}" if kind else "")


def is_raw(picture: Image.Image) -> bool:
    """A raw file is a TIFF whose first picture is only a preview."""
    tags = getattr(picture, "tag_v2", {})
    return ExifTags.Base.DNGVersion in tags or bool(tags.get(ExifTags.Base.NewSubfileType, 0) & 1)


def misread_tiff_kind(picture: Image.Image) -> str | None:
    """What kind of TIFF it is, if Pillow opens that kind but gives wrong pixels."""
    if not isinstance(picture, TiffImagePlugin.TiffImageFile):
        return None
    tags = picture.tag_v2
    bits = tags.get(ExifTags.Base.BitsPerSample, [1])[0]
    is_compressed = tags.get(ExifTags.Base.Compression, 1) != 1
    if tags.get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES:
        is_plain = (
            bits == 8
            and tags.get(ExifTags.Base.PhotometricInterpretation) in _PLAIN_COLOURS
            and tags.get(ExifTags.Base.FillOrder, 1) == 1
            and _PREMULTIPLIED not in tags.get(ExifTags.Base.ExtraSamples, ())
        )
        if picture.mode in {"LA", "La", "PA"} or not (is_compressed or is_plain):
            return f"{bits}-bit channels in separate planes"
    if bits == 8 and _SIGNED in tags.get(ExifTags.Base.SampleFormat, ()):
        return "signed 8-bit values"
    if is_compressed and tags.prefix == b"MM" and picture.mode in {"I", "F"}:
        return "compressed big-endian values that are signed or floats"
    return None


def with_end_marker(jpeg: bytes) -> io.BytesIO | None:
    """For a JPEG that lacks nothing else. If pixels were missing, bytes put before the marker would fill them in."""

    def pixels(ending: bytes) -> bytes:
        with Image.open(io.BytesIO(jpeg + ending), formats=["JPEG"]) as picture:
            return picture.tobytes()

    return io.BytesIO(jpeg + _JPEG_END) if pixels(_JPEG_END) == pixels(bytes(range(1, 255)) + _JPEG_END) else None
