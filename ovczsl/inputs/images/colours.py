"""A picture's values to 8-bit sRGB, in which the models have learnt their colours."""

import io
import re
import struct
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

# Numbers of ITU-T H.273. HEIC, AVIF and PNG can name their colour space by them, in place of holding a profile.
_HDR_CURVES = {16, 18}
# The XYZ of red, green and blue under D50, as a profile has them.
_PRIMARIES = {
    9: [(0.6735, 0.2790, -0.0019), (0.1657, 0.6753, 0.0300), (0.1250, 0.0456, 0.7968)],  # BT.2020
    12: [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)],  # Display P3
}
_CODE_POINTS = {"AVIF": rb"colr(?:nclx\0(.)\0(.)|prof|rICC)", "PNG": rb"\0\0\0\x04cICP(.)(.)|IDAT"}
_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}
# 32-bit modes state no range, so white is the first of these that no value passes.
_USUAL_WHITES = (1, 255, 65535)
_NEAR_BLACK = 1 / 16
_STRAY_SHARE = 0.01


def code_points(picture: Image.Image, head: bytes) -> tuple[int, int]:
    """Of its primaries and its curve, or zeros. `head` is the start of its file: Pillow does not pass them all on."""
    if named := picture.info.get("nclx_profile"):
        return named["color_primaries"], named["transfer_characteristics"]
    found = re.search(rb"cicp\0\0\0\0(.)(.)", picture.info.get("icc_profile") or b"", re.DOTALL)
    if not found and picture.format in _CODE_POINTS:
        found = re.search(_CODE_POINTS[picture.format], head, re.DOTALL)
    return (found[1][0], found[2][0]) if found and found[1] else (0, 0)


def is_hdr(curve: int) -> bool:
    return curve in _HDR_CURVES


def has_clear_range(picture: Image.Image) -> bool:
    """False where a few bright values would turn the rest near black, or where much of the picture is below black."""
    if picture.mode not in {"I", "F"}:
        return True
    values = _values_of(picture)
    white = _usual_white(values)
    if np.mean(values < -_NEAR_BLACK * white) > _STRAY_SHARE:
        return False
    return white == 1 or bool(np.mean(values[values > 0] > _NEAR_BLACK * white) > _STRAY_SHARE)


def to_srgb(picture: Image.Image, primaries: int) -> Image.Image:
    """With transparency laid on white."""
    profile = picture.info.get("icc_profile") or (profile_of(primaries) if primaries in _PRIMARIES else None)
    if picture.mode.startswith(("I", "F")):
        picture = _to_eight_bits(picture)
    alpha = None
    if picture.has_transparency_data:
        alpha = (picture := picture.convert("RGBA")).getchannel("A")
    transform = _transform_of(profile) if isinstance(profile, bytes) else None
    if transform and _fits(transform, picture):
        picture = transform.apply(
            picture if picture.mode == transform.input_mode else picture.convert(transform.input_mode)
        )
    if alpha is None:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    page = Image.new("RGB", picture.size, "white")
    page.paste(picture, mask=alpha)
    return page


def _fits(transform: ImageCms.ImageCmsTransform, picture: Image.Image) -> bool:
    """A conversion can leave a profile on a picture of another kind."""
    return picture.mode != "CMYK" if transform.input_mode == "RGB" else picture.mode == transform.input_mode


@cache
def _srgb() -> ImageCms.ImageCmsProfile:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


@lru_cache(maxsize=16)
def _transform_of(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for a broken profile, and for one that is sRGB in effect, as most are."""
    with suppress(ImageCms.PyCMSError, OSError, KeyError, ValueError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, _srgb(), _MODES[source.profile.xcolor_space.strip()], "RGB")
        levels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
        sample = Image.fromarray(levels).convert(transform.input_mode)
        change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
        return transform if np.abs(change).mean() > 0.5 else None
    return None


@cache
def profile_of(primaries: int) -> bytes:
    """sRGB's, with other primaries."""
    profile = bytearray(_srgb().tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), _PRIMARIES[primaries], strict=True):
        [start] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def _values_of(picture: Image.Image) -> NDArray[np.float32]:
    return np.nan_to_num(np.array(picture, dtype=np.float32), copy=False)


def _usual_white(values: NDArray[np.float32]) -> float:
    brightest = values.max()
    return next((white for white in _USUAL_WHITES if brightest <= white), brightest)


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey images to white, and overlooks what a TIFF says of their range."""
    values = _values_of(picture)
    tags = getattr(picture, "tag_v2", {})
    if picture.mode.startswith("I;16"):
        white = max(2 ** tags.get(ExifTags.Base.BitsPerSample, [16])[0] - 1, values.max())
    else:
        white = _usual_white(values)
    levels = np.rint(values.clip(0) * (255 / white)).astype(np.uint8)
    grey = Image.fromarray(255 - levels if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else levels)
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey
