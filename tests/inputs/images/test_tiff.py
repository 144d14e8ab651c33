"""Against tifffile, a writer that shares no code with the reader."""

import io
from itertools import product

import numpy as np
import pytest
import tifffile

from ovczsl import ImageError
from ovczsl.inputs.images.decoder import decode

RGB = np.random.default_rng(0).integers(256, size=(20, 24, 3))
GREY = RGB[..., :1]
OPAQUE = np.full_like(GREY, 255)
# The channels, the photometric tag, the extra samples, and the picture that they mean.
KINDS = {
    "grey": ([GREY], 1, None, GREY),
    "white is zero": ([255 - GREY], 0, None, GREY),
    "grey and alpha": ([GREY, OPAQUE], 1, [2], GREY),
    "RGB": ([RGB], 2, None, RGB),
    "RGB and a spare": ([RGB, OPAQUE], 2, [0], RGB),
    "premultiplied": ([RGB, OPAQUE], 2, [1], RGB),
    "RGBA": ([RGB, OPAQUE], 2, [2], RGB),
    "CMYK": ([255 - RGB, 0 * OPAQUE], 5, None, RGB),
}


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def stored(levels, dtype):
    if dtype.startswith("f"):
        return (levels / 255).astype(dtype)
    limits = np.iinfo(dtype)
    return (levels * ((limits.max - limits.min) // 255) + limits.min).astype(dtype)


def outcome(content, expected):
    try:
        return "right" if np.abs(np.asarray(decode(content, 99)) - expected).max() <= 1 else "wrong"
    except ImageError as error:
        return "refused" if "supported" in str(error) else str(error)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_read_right_or_refused(kind, dtype):
    channels, photometric, extras, expected = KINDS[kind]
    values = stored(np.dstack(channels), dtype)
    layouts = (
        {"contig": values, "separate": np.moveaxis(values, 2, 0)} if values.shape[2] > 1 else {None: values[..., 0]}
    )
    for planes, compression, order in product(layouts, [None, "zlib"], "<>"):
        options = {"planarconfig": planes, "compression": compression, "byteorder": order}
        content = tiff(layouts[planes], photometric=photometric, extrasamples=extras, **options)
        is_usual = kind in {"grey", "RGB", "RGBA", "CMYK"} and dtype in {"u1", "u2"}
        must_be_read = is_usual and (dtype, planes, compression) != ("u2", "separate", None)
        assert outcome(content, expected) in ({"right"} if must_be_read else {"right", "refused"}), options


@pytest.mark.parametrize(("white", "stray"), [(1, 1.02), (1, 40), (1, np.inf), (255, 255.4)])
def test_a_stray_bright_float_never_turns_the_picture_black(white, stray):
    values = (GREY[..., 0] * (white / 255)).astype("f4")
    assert outcome(tiff(values), GREY) == "right"
    values[0, 0] = stray
    with pytest.raises(ImageError, match="black and white are unclear"):
        decode(tiff(values), 99)
